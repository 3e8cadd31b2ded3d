package lock

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"
	"time"
)

// fenceSlots is how many counters a namespace's names share, which bounds what stays in Redis.
const fenceSlots = 4096

// hold is one owner's try for a lock, and then its tenure.
type hold struct {
	locker           *Locker
	name, key, owner string
	slot             uint32
	// touched says of each node whether a request has gone there. Only that node's goroutine uses its entry.
	touched []bool

	// ticket is the place in the line, the same on every node.
	ticket int64
	// granted has the nodes that said yes to the last try.
	granted    []int
	contended  bool
	token      int64
	validUntil time.Time

	began    time.Time
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer

	mu    sync.Mutex
	depth int
}

type holdKey struct {
	locker *Locker
	name   string
}

func (l *Locker) newHold(name string) *hold {
	return &hold{
		locker: l, name: name, key: l.prefix + name + ":lock", owner: rand.Text(),
		slot: crc32.ChecksumIEEE([]byte(name)) % fenceSlots, touched: make([]bool, len(l.nodes)),
	}
}

// begin starts the tenure. Most end before the first renewal, and so need no goroutine.
func (h *hold) begin(ctx context.Context) *Lock {
	h.began, h.depth = time.Now(), 1
	h.ctx, h.cancel = context.WithCancelCause(context.WithValue(ctx, holdKey{h.locker, h.name}, h))
	first := min(h.locker.config.Lease/4, time.Until(h.validUntil))
	if most := h.locker.config.MaxHold; most > 0 {
		first = min(first, most)
	}
	h.watchdog = time.AfterFunc(first, h.watch)
	return &Lock{hold: h, ctx: h.ctx, leave: h.leave}
}

// enter returns nil if the tenure is over.
func (h *hold) enter(ctx context.Context) *Lock {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return nil
	}
	h.depth++
	// ctx may have been detached from the hold's.
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(h.ctx, func() { cancel(context.Cause(h.ctx)) })
	return &Lock{hold: h, ctx: ctx, leave: func() { stop(); cancel(nil); h.leave() }}
}

func (h *hold) leave() {
	h.mu.Lock()
	h.depth--
	last := h.depth == 0
	if last {
		h.cancel(nil)
	}
	h.mu.Unlock()
	if !last {
		return
	}
	h.watchdog.Stop()
	event := Event{Name: h.name, Hold: true, Took: time.Since(h.began)}
	if cause := context.Cause(h.ctx); errors.Is(cause, ErrLost) {
		event.Err = cause
	}
	h.release()
	h.locker.config.Observe(event)
}

// watch renews the lease until the tenure is over.
func (h *hold) watch() {
	config := h.locker.config
	expiry := time.AfterFunc(time.Until(h.validUntil), func() { h.cancel(ErrLost) })
	defer expiry.Stop()
	if config.MaxHold > 0 {
		limit := time.AfterFunc(config.MaxHold-time.Since(h.began), func() { h.cancel(ErrMaxHold) })
		defer limit.Stop()
	}
	for validUntil := h.validUntil; h.ctx.Err() == nil; {
		if !time.Now().Before(validUntil) { // as after a pause, when the timer has yet to run
			h.cancel(ErrLost)
			return
		}
		switch next, err := h.renew(h.ctx); {
		case err == nil:
			validUntil = next
			expiry.Reset(time.Until(validUntil))
			// Only now may the other nodes have it too: one that has forgotten it cannot vouch that nobody had it meanwhile.
			h.ask(h.ctx, take, h.token)
		case errors.Is(err, ErrHeld):
			h.cancel(fmt.Errorf("%w: too few nodes still have it", ErrLost))
		}
		select {
		case <-h.ctx.Done():
		case <-time.After(config.Lease / 4):
		}
	}
}
