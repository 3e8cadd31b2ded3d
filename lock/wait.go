package lock

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"
)

// waiterLease is how long a waiter that has died keeps its place. All dead waiters run out together.
func (l *Locker) waiterLease() time.Duration { return min(l.config.Lease, 3*time.Second) }

func (h *hold) tryOnce(ctx context.Context) error {
	if !h.locker.config.Fair {
		return h.try(ctx, take)
	}
	if err := h.drawTicket(ctx); err != nil {
		return err
	}
	return h.try(ctx, takeTurn)
}

func (h *hold) await(ctx context.Context) error {
	l, kind := h.locker, takeOrAsk
	if l.config.Fair {
		kind = takeTurn
	}
	if err := h.drawTicket(ctx); err != nil {
		return err
	}
	wake, leave := l.waiters.join(h)
	defer leave()
	var giveUp <-chan time.Time
	for pause := time.Millisecond; ; pause *= 2 {
		err := h.try(ctx, kind)
		if !errors.Is(err, ErrHeld) {
			return err
		}
		if giveUp == nil && l.config.MaxWait > 0 {
			giveUp = time.After(l.config.MaxWait)
		}
		l.waiters.listening.Do(l.listen)
		// Nobody is woken after a split vote, so that is tried again soon.
		if split := len(h.granted) > 0; !split || pause > l.waiterLease()/6 {
			pause = l.waiterLease() / 6
		}
		h.giveBack(yield)
		select {
		case <-wake:
			pause = time.Millisecond
		case <-time.After(pause/2 + rand.N(pause/2+1)):
		case <-giveUp:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// drawTicket reads the time off the nodes' middle clock, so that a caller's own cannot move it up the line.
func (h *hold) drawTicket(ctx context.Context) error {
	offsets := h.locker.clockOffsets()
	if len(offsets) == 0 && h.locker.config.Fair {
		if _, err := h.elect(ctx, readClock, 0); err != nil {
			return err
		}
		offsets = h.locker.clockOffsets()
	}
	if h.ticket = time.Now().UnixMicro(); len(offsets) > 0 {
		h.ticket = micros(time.Now()) + offsets[len(offsets)/2]
	}
	return nil
}

func (l *Locker) clockOffsets() (offsets []int64) {
	for _, n := range l.nodes {
		if ahead := n.ahead.Load(); ahead != 0 {
			offsets = append(offsets, ahead)
		}
	}
	slices.Sort(offsets)
	return offsets
}

// listen subscribes to the releases on every node. They are only hints: the retries find what they miss.
func (l *Locker) listen() {
	for _, n := range l.nodes {
		go func() {
			subscription := n.client.Subscribe(context.Background(), l.prefix+"tokens")
			defer subscription.Close()
			for messages := subscription.Channel(); ; {
				select {
				case <-l.closed:
					return
				case message, open := <-messages:
					if !open {
						return
					}
					head, key, _ := strings.Cut(message.Payload, " ")
					l.waiters.wake(key, head, l.config.Fair)
				}
			}
		}()
	}
}

// waiters are a locker's callers who wait, by key, in the order in which they came.
type waiters struct {
	listening sync.Once
	mu        sync.Mutex
	byKey     map[string][]waiter
}

type waiter struct {
	owner string
	wake  chan struct{}
}

func (w *waiters) join(h *hold) (wake <-chan struct{}, leave func()) {
	joined := waiter{h.owner, make(chan struct{}, 1)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byKey == nil {
		w.byKey = map[string][]waiter{}
	}
	w.byKey[h.key] = append(w.byKey[h.key], joined)
	return joined.wake, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.byKey[h.key] = slices.DeleteFunc(w.byKey[h.key], func(other waiter) bool { return other == joined }); len(w.byKey[h.key]) == 0 {
			delete(w.byKey, h.key)
		}
	}
}

// wake wakes one waiter: in a fair line its head, and otherwise this locker's first.
func (w *waiters) wake(key, head string, fair bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, waiter := range w.byKey[key] {
		if !fair || waiter.owner == head {
			select {
			case waiter.wake <- struct{}{}:
			default:
			}
			return
		}
	}
}
