package limit

import (
	"context"
	"sync"
	"time"
)

const (
	// trips is how many may be under way at once: Redis runs one while the next is prepared.
	trips = 2
	// tripKeys bounds how long one script keeps Redis to itself.
	tripKeys = 2000
)

// combiner lets calls that come while Redis is busy share the next trip. A lone
// call goes at once, on its caller's goroutine.
type combiner struct {
	mu       sync.Mutex
	underWay int
	waiting  []*call
}

func (l *Limiter) decide(ctx context.Context, group Group) (*call, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c, err := l.newCall(group)
	if err != nil {
		return nil, err
	}
	if l.fallen.Load() {
		l.local.decide(c)
		return c, nil
	}

	// A trip is never cut short for its callers' sake, or their leaving would look like
	// Redis's failure. So a caller in a hurry has to have another make it.
	deadline, bounded := ctx.Deadline()
	hurried := bounded && deadline.Sub(c.made) < l.config.Timeout

	l.combiner.mu.Lock()
	free := l.combiner.underWay < trips
	if free {
		l.combiner.underWay++
	}
	if !free || hurried {
		c.done = make(chan struct{})
		l.combiner.waiting = append(l.combiner.waiting, c)
	}
	l.combiner.mu.Unlock()

	if c.done == nil {
		l.travel([]*call{c})
		if next := l.combiner.next(); next != nil {
			go l.travelOn(next)
		}
		return c, nil
	} else if free {
		go l.travelOn(l.combiner.next())
	}
	select {
	case <-c.done:
		return c, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// next returns the calls for a trip, or else nil, and gives up the place under way.
func (c *combiner) next() []*call {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) == 0 {
		c.underWay--
		return nil
	}
	count := 0
	for keys := 0; count < len(c.waiting) && keys < tripKeys; count++ {
		keys += len(c.waiting[count].keys)
	}
	calls := c.waiting[:count:count]
	c.waiting = c.waiting[count:]
	return calls
}

func (l *Limiter) travelOn(calls []*call) {
	for ; calls != nil; calls = l.combiner.next() {
		l.travel(calls)
		for _, c := range calls {
			close(c.done)
		}
	}
}

// travel decides calls on Redis, or else locally.
func (l *Limiter) travel(calls []*call) {
	if !l.fallen.Load() {
		// The time runs from the oldest call, but a trip that had to queue still gets a fair chance.
		timeout := max(l.config.Timeout-time.Since(calls[0].made), l.config.Timeout/5)
		err := l.remote.decide(timeout, calls)
		if err == nil {
			l.local.mirror(calls)
			return
		}
		l.fall(err)
	}
	for _, c := range calls {
		l.local.decide(c)
	}
}
