// Package lock is a RedLock: a lock that is held while a majority of
// independent Redis nodes say so. One node is a normal set-up too.
//
// It saves effort, and cannot make a result right: a process that is paused
// for longer than its lease wakes up beside the next holder, and a node that
// loses its data forgets its vote. Guard what matters in the database as well.
package lock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrHeld means that another has the lock.
	ErrHeld = errors.New("the lock is held by another")
	// ErrNoQuorum means that too few nodes answered to tell who has the lock.
	ErrNoQuorum = errors.New("no quorum of lock nodes")
	// ErrLost is the cause with which a holder's context ends when its lease could not be renewed.
	ErrLost = errors.New("the lock was lost")
)

// Config tunes a [Locker]. Its zero value works.
type Config struct {
	// Lease is how long a lock outlives a holder that has died. The default is 10 seconds.
	Lease time.Duration
	// Prefix starts each key. The default is "lock:".
	Prefix string
}

// Locker takes locks. It is safe for concurrent use.
type Locker struct {
	nodes  []redis.Scripter
	config Config
}

// New returns a locker over independent nodes: no replicas, and no two on one
// server. Give their clients ContextTimeoutEnabled and MaxRetries -1.
func New(nodes []redis.Scripter, config Config) *Locker {
	config.Lease = cmp.Or(config.Lease, 10*time.Second)
	config.Prefix = cmp.Or(config.Prefix, "lock:")
	return &Locker{nodes: nodes, config: config}
}

// Lock is a held lock. A watchdog renews it until [Lock.Unlock].
type Lock struct {
	locker *Locker
	key    string
	owner  string

	requests sync.WaitGroup

	ctx     context.Context
	cancel  context.CancelCauseFunc
	stopped chan struct{}
}

// TryLock tries once to take the lock, and fails with [ErrHeld] or
// [ErrNoQuorum]. The lock is renewed until it is unlocked or ctx ends.
func (l *Locker) TryLock(ctx context.Context, name string) (*Lock, error) {
	lock := &Lock{locker: l, key: l.config.Prefix + name, owner: rand.Text(), stopped: make(chan struct{})}
	validUntil, err := lock.claim(ctx)
	if err != nil {
		lock.release(ctx)
		return nil, cmp.Or(ctx.Err(), err)
	}
	lock.ctx, lock.cancel = context.WithCancelCause(ctx)
	go lock.watch(validUntil)
	return lock, nil
}

// Do runs work while holding the lock, and releases it even on a panic. It
// tries once, as [Locker.TryLock] does. work's context ends if the lock is lost.
func (l *Locker) Do(ctx context.Context, name string, work func(context.Context) error) error {
	lock, err := l.TryLock(ctx, name)
	if err != nil {
		return err
	}
	defer lock.Unlock()
	return work(lock.Context())
}

// Context ends when the lock is no longer held: with the cause [ErrLost], before
// another can take it, if the lease could not be renewed.
func (l *Lock) Context() context.Context { return l.ctx }

// Unlock frees the lock, unless another has it by now. It may be called again.
func (l *Lock) Unlock() {
	l.cancel(nil)
	<-l.stopped
	l.release(l.ctx)
}

func (l *Lock) watch(validUntil time.Time) {
	defer close(l.stopped)
	expiry := time.AfterFunc(time.Until(validUntil), func() { l.cancel(ErrLost) })
	defer expiry.Stop()
	renewal := time.NewTicker(l.locker.config.Lease / 4)
	defer renewal.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-renewal.C:
		}
		switch validUntil, err := l.claim(l.ctx); {
		case err == nil:
			expiry.Reset(time.Until(validUntil))
		case errors.Is(err, ErrHeld):
			l.cancel(fmt.Errorf("%w: %w", ErrLost, err))
		}
	}
}
