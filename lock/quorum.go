package lock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// patience is the least that a try waits for a straggler whose vote would decide it.
const patience = 50 * time.Millisecond

// vote is one node's answer to one request.
type vote struct {
	node int
	// value is refused, or for a grant the node's counter if that is not below the proposed token.
	value int64
	err   error
}

const refused = -1

func (l *Locker) quorum() int { return len(l.nodes)/2 + 1 }

// ask sends a request to every node. Each answers, whatever becomes of the caller.
func (h *hold) ask(ctx context.Context, kind kind, token int64) <-chan vote {
	l, votes := h.locker, make(chan vote, len(h.locker.nodes))
	r := &request{kind: kind, hold: h, token: token, ticket: h.ticket, made: time.Now(), votes: votes}
	l.sending.Lock()
	defer l.sending.Unlock()
	for _, n := range l.nodes {
		if err := ctx.Err(); err != nil { // a renewal must not follow the release
			votes <- vote{node: n.place, err: err}
		} else {
			n.send(r)
		}
	}
	return votes
}

// election is the grants for a request, and the time until which they are certain.
type election struct {
	granted    []int
	highest    int64
	validUntil time.Time
}

// elect returns as soon as the outcome is known.
func (h *hold) elect(ctx context.Context, kind kind, token int64) (e election, err error) {
	l, began := h.locker, time.Now()
	clockDrift := l.config.Lease/100 + 2*time.Millisecond
	e.validUntil = began.Add(l.config.Lease - clockDrift)

	votes, refusals := h.ask(ctx, kind, token), 0
	var failures []error
	var straggler <-chan time.Time
	for range l.nodes {
		select {
		case <-ctx.Done():
			return e, ctx.Err()
		case <-straggler:
			return e, ErrHeld
		case v := <-votes:
			switch {
			case v.err != nil:
				failures = append(failures, v.err)
			case v.value == refused:
				refusals++
			default:
				e.granted, e.highest = append(e.granted, v.node), max(e.highest, v.value)
			}
		}
		switch answered := len(e.granted) + refusals; {
		case len(e.granted) == l.quorum() && time.Now().Before(e.validUntil):
			return e, nil
		case len(e.granted) == l.quorum():
			return e, fmt.Errorf("%w: the grants came after the lease", ErrNoQuorum)
		case refusals > len(l.nodes)-l.quorum():
			return e, ErrHeld
		case len(failures) > len(l.nodes)-l.quorum():
			return e, fmt.Errorf("%w: %w", ErrNoQuorum, errors.Join(failures...))
		case answered >= l.quorum() && straggler == nil && kind != renewal:
			straggler = time.After(max(patience, 2*time.Since(began)))
		}
	}
	if kind == renewal { // those that failed may still have it
		return e, fmt.Errorf("%w: %w", ErrNoQuorum, errors.Join(failures...))
	}
	return e, ErrHeld
}

// try proposes the time as its token, which as a rule is above every counter. If not, it takes a
// second trip to write a higher one to a majority: the next holder's majority overlaps that one.
func (h *hold) try(ctx context.Context, kind kind) error {
	h.token = h.locker.propose(time.Now().UnixMicro())
	e, err := h.elect(ctx, kind, h.token)
	if h.granted, h.validUntil = e.granted, e.validUntil; err == nil && e.highest > 0 {
		h.token = h.locker.propose(e.highest + 1)
		h.validUntil, err = h.renew(ctx)
	}
	h.contended = h.contended || errors.Is(err, ErrHeld)
	return err
}

func (l *Locker) propose(least int64) int64 {
	for {
		last := l.lastToken.Load()
		if next := max(least, last+1); l.lastToken.CompareAndSwap(last, next) {
			return next
		}
	}
}

func (h *hold) renew(ctx context.Context) (validUntil time.Time, err error) {
	e, err := h.elect(ctx, renewal, h.token)
	return e.validUntil, err
}

// release returns when a majority has heard, or cannot.
func (h *hold) release() {
	votes, heard := h.ask(context.Background(), release, 0), 0
	for range h.locker.nodes {
		if v := <-votes; v.err == nil {
			if heard++; heard == h.locker.quorum() {
				return
			}
		}
	}
}

// giveBack undoes a failed try on every node, and waits for those that granted it.
func (h *hold) giveBack(kind kind) {
	for votes := h.ask(context.Background(), kind, 0); len(h.granted) > 0; {
		v := <-votes
		h.granted = slices.DeleteFunc(h.granted, func(node int) bool { return node == v.node })
	}
}
