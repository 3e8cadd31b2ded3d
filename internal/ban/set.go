package ban

import (
	"context"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/sms"
)

const (
	falsePositives = 0.01
	loadStep       = 20_000
)

// Set is all bans, in memory. The Bloom filter is small enough to stay in the
// processor's cache, and answers for nearly everything that is not banned.
type Set struct {
	mu     sync.RWMutex
	filter *bloom.BloomFilter
	room   int // for keys in the filter
	// until holds the second at which each ban ends.
	until map[key]uint32
	// lengths are those of the ranges.
	lengths []int
}

// Load is the set's live.Loader.
func Load(ctx context.Context, db *sqlx.DB, s *Set, after int64) (*Set, error) {
	if s == nil {
		s = &Set{until: map[key]uint32{}}
		s.refilter()
	}
	last := change{Version: after, ID: math.MaxInt64}
	for {
		var changes []change
		err := db.SelectContext(ctx, &changes, `
			SELECT id, version, kind, value, least(ceil(extract(epoch FROM expires_at)), 4294967295)::bigint AS until,
				coalesce(expires_at <= clock_timestamp(), false) AS over
			FROM bans WHERE (version, id) > ($1, $2) ORDER BY version, id LIMIT $3`, last.Version, last.ID, loadStep)
		if err != nil {
			return nil, err
		}
		if err := s.apply(changes); err != nil || len(changes) < loadStep {
			return s, err
		}
		last = changes[len(changes)-1]
	}
}

type change struct {
	ID, Version int64
	Kind        Kind
	Value       string
	Until       uint32
	Over        bool
}

func (s *Set) apply(changes []change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range changes {
		k, err := keyOf(c.Kind, c.Value)
		if err != nil {
			return err
		} else if c.Over {
			delete(s.until, k)
			continue
		}
		s.until[k] = c.Until
		s.filter.Add(k[:])
		if s.room--; s.room < 0 {
			s.refilter()
		}
		if c.Kind == IP && !slices.Contains(s.lengths, int(k[1])) {
			s.lengths = append(s.lengths, int(k[1]))
		}
	}
	return nil
}

func (s *Set) refilter() {
	s.room = len(s.until) + 10_000
	s.filter = bloom.NewWithEstimates(uint(len(s.until)+s.room), falsePositives)
	for k := range s.until {
		s.filter.Add(k[:])
	}
}

// has needs the lock.
func (s *Set) has(k key) bool {
	return len(s.until) > 0 && s.filter.Test(k[:]) && int64(s.until[k]) > time.Now().Unix()
}

// Phone reports whether a number is banned.
func (s *Set) Phone(number sms.Number) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.has(phoneKey(number))
}

// Merchant reports whether a merchant is banned.
func (s *Set) Merchant(id uuid.UUID) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.has(merchantKey(id))
}

// IP reports whether an address lies in a banned range.
func (s *Set) IP(address netip.Addr) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.ContainsFunc(s.lengths, func(length int) bool {
		prefix, err := address.Prefix(length)
		return err == nil && prefix.IsValid() && s.has(rangeKey(prefix))
	})
}
