package httpapi

import (
	"net/http"
	"sync"

	"github.com/google/uuid"
)

// The memory that calls in hand are reckoned to take, in bytes.
const (
	nodeCapacity = 256 << 20
	// callerCapacity leaves room for the others, whatever one caller does.
	callerCapacity = nodeCapacity / 2
	// mostPerCall lets the largest call in, beside a few small ones.
	mostPerCall = callerCapacity * 3 / 4
	callCost    = 32 << 10
	// readCost is for a GET, whose answer may be a long page.
	readCost = 512 << 10
)

// capacity refuses what a node has no memory for, as when calls pile up before a slow database. Its zero value works.
type capacity struct {
	mu       sync.Mutex
	total    int64
	byCaller map[uuid.UUID]int64
}

// seat is one call's part of the capacity.
type seat struct {
	*capacity
	caller uuid.UUID
	taken  int64
}

// grow takes more, and returns 0, or else the status of the refusal.
func (s *seat) grow(bytes int64) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch bytes = min(bytes, mostPerCall-s.taken); {
	case s.byCaller[s.caller]+bytes > callerCapacity:
		return http.StatusTooManyRequests
	case s.total+bytes > nodeCapacity:
		return http.StatusServiceUnavailable
	case s.byCaller == nil:
		s.byCaller = map[uuid.UUID]int64{}
	}
	s.taken, s.total = s.taken+bytes, s.total+bytes
	s.byCaller[s.caller] += bytes
	return 0
}

func (s *seat) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.total -= s.taken; s.byCaller[s.caller] == s.taken {
		delete(s.byCaller, s.caller)
	} else {
		s.byCaller[s.caller] -= s.taken
	}
}
