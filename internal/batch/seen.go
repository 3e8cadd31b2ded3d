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
	return s.insert(s.hash(phone, text))
}

// Has reports whether the pair has been added.
func (s *SeenSet) Has(phone sms.Number, text []byte) bool {
	return s.slots != nil && *s.slotOf(s.hash(phone, text)) != 0
}

func (s *SeenSet) hash(phone sms.Number, text []byte) uint64 {
	return max(maphash.Comparable(s.seed, [2]uint64{uint64(phone), maphash.Bytes(s.seed, text)}), 1)
}

// slotOf returns the slot that has a hash, or else the empty one for it.
func (s *SeenSet) slotOf(hash uint64) *uint64 {
	mask := uint64(len(s.slots) - 1)
	at := hash & mask
	for s.slots[at] != hash && s.slots[at] != 0 {
		at = (at + 1) & mask
	}
	return &s.slots[at]
}

func (s *SeenSet) insert(hash uint64) bool {
	slot := s.slotOf(hash)
	if *slot != 0 {
		return false
	}
	*slot, s.count = hash, s.count+1
	return true
}
