package lock

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed trip.lua
var tripSource string

var tripScript = redis.NewScript(tripSource)

// kind is what a request asks. trip.lua describes each.
type kind string

const (
	take      kind = "t"
	takeOrAsk kind = "w"
	takeTurn  kind = "f"
	renewal   kind = "r"
	yield     kind = "y"
	release   kind = "u"
	readClock kind = "c"
)

const (
	// tripSize bounds how long one script keeps Redis to itself.
	tripSize = 500
	// linger is how long a node's goroutine waits for more before it ends.
	linger = time.Second
)

var errLate = errors.New("no answer in time")

type request struct {
	kind          kind
	hold          *hold
	token, ticket int64
	made          time.Time
	votes         chan<- vote
}

func (r *request) undoes() bool { return r.kind == yield || r.kind == release }

// node sends one server its requests in order, one trip at a time. What comes
// meanwhile shares the next trip, and a release never overtakes its acquire.
type node struct {
	locker *Locker
	place  int
	client redis.UniversalClient
	// ahead is at most how far the server's clock is ahead of ours, in microseconds, or 0 before its first answer.
	ahead atomic.Int64

	// owed are releases that failed. They go again, so that a broken link leaves no orphan. Only the goroutine uses it.
	owed []*request

	mu      sync.Mutex
	waiting []*request
	// ended is nil while no goroutine runs.
	ended chan struct{}
	more  chan struct{}
}

var start = time.Now()

func micros(t time.Time) int64 { return t.Sub(start).Microseconds() }

func (n *node) send(r *request) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.waiting = append(n.waiting, r); n.ended == nil {
		n.ended = make(chan struct{})
		go n.run()
	}
	select {
	case n.more <- struct{}{}:
	default:
	}
}

func (n *node) await() {
	n.mu.Lock()
	ended := n.ended
	n.mu.Unlock()
	if ended != nil {
		<-ended
	}
}

func (n *node) run() {
	idle := time.NewTicker(linger)
	defer idle.Stop()
	for busy := true; ; {
		select {
		case <-n.more:
			for trip := n.next(); len(trip) > 0; trip = n.next() {
				n.travel(trip)
			}
			busy = true
			continue
		case <-idle.C:
			for _, r := range n.owed {
				n.send(r)
			}
			n.owed = nil
		case <-n.locker.closed:
			busy = false
		}
		if !busy && n.end() {
			return
		}
		busy = false
	}
}

func (n *node) end() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.waiting) > 0 {
		return false
	}
	close(n.ended)
	n.ended = nil
	return true
}

func (l *Locker) timeout() time.Duration { return min(l.config.Lease/4, time.Second) }

// next drops what is not worth sending any more, so that little piles up behind a frozen server.
func (n *node) next() (trip []*request) {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	for len(n.waiting) > 0 && len(trip) < tripSize {
		r := n.waiting[0]
		n.waiting[0], n.waiting = nil, n.waiting[1:]
		switch age, touched := now.Sub(r.made), &r.hold.touched[n.place]; {
		case r.undoes() && !*touched:
			r.votes <- vote{node: n.place}
		case age > n.locker.config.Lease, age > n.locker.timeout()/2 && !r.undoes():
			r.votes <- vote{node: n.place, err: errLate}
		default:
			trip, *touched = append(trip, r), true
		}
	}
	return trip
}

func (n *node) travel(trip []*request) {
	values, err := n.call(trip)
	for i, r := range trip {
		switch {
		case err != nil:
			if r.votes <- (vote{node: n.place, err: err}); r.kind == release && len(n.owed) < tripSize {
				n.owed = append(n.owed, &request{kind: release, hold: r.hold, made: r.made, votes: make(chan vote, 1)})
			}
		case values[i] < refused:
			r.votes <- vote{node: n.place, err: errLate}
		default:
			r.votes <- vote{node: n.place, value: values[i]}
		}
	}
}

func (n *node) call(trip []*request) ([]int64, error) {
	l := n.locker
	deadline := time.Now().Add(l.timeout())
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()

	var serverDeadline int64
	if ahead := n.ahead.Load(); ahead != 0 {
		serverDeadline = micros(deadline) + ahead
	}
	keys, args := make([]string, 1, 1+len(trip)), make([]any, 0, 3+5*len(trip))
	keys[0], args = l.prefix+"tokens", append(args, serverDeadline, l.config.Lease.Milliseconds(), l.waiterLease().Milliseconds())
	for _, r := range trip {
		keys, args = append(keys, r.hold.key), append(args, string(r.kind), r.hold.owner)
		if !r.undoes() {
			args = append(args, r.token, r.hold.slot, r.ticket)
		}
	}
	reply, err := tripScript.Run(ctx, n.client, keys, args...).Int64Slice()
	if err != nil {
		return nil, err
	} else if len(reply) != len(trip)+1 {
		return nil, fmt.Errorf("%d answers to %d requests", len(reply)-1, len(trip))
	}
	if now := reply[0]; now != 0 {
		n.ahead.Store(now - micros(time.Now()))
	}
	return reply[1:], nil
}
