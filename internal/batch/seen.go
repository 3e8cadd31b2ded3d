package batch

import (
	"hash/maphash"

	"github.com/volley/volley/sms"
)

// SeenSet finds the duplicates in a list. It keeps 64-bit hashes in an open
// table, 64 MB for the longest list, where a map would take several times that.
// The odds that any two rows of that list collide are under one in a million.
// Its zero value is empty.
type SeenSet struct {
	seed  maphash.Seed
	slots []uint64 // a power of two of them; 0 is empty
	count int
}

// Add reports whether the pair is new.
func (s *SeenSet) Add(phone sms.Number, text []byte) bool {
	if s.slots == nil {
		s.seed, s.slots = maphash.MakeSeed(), make([]uint64, 16)
	}
	if s.count >= len(s.slots)*3/4 {
		old := s.slots
		s.slots, s.count = make([]uint64, 2*len(old)), 0
		for _, hash := range old {
			if hash != 0 {
				s.insert(hash)
			}
		}
	}
	return s.insert(max(maphash.Comparable(s.seed, [2]uint64{uint64(phone), maphash.Bytes(s.seed, text)}), 1))
}

func (s *SeenSet) insert(hash uint64) bool {
	mask := uint64(len(s.slots) - 1)
	for at := hash & mask; s.slots[at] != hash; at = (at + 1) & mask {
		if s.slots[at] == 0 {
			s.slots[at] = hash
			s.count++
			return true
		}
	}
	return false
}
