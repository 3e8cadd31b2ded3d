// Package lock is a RedLock: a lock that is held while a majority of independent
// Redis nodes say so. One node is a normal set-up too.
//
// A lock is re-entrant through its context, is renewed by a watchdog, and has a
// fencing token. Calls that are made at the same moment share one trip to each node.
//
// It saves effort, and cannot by itself make a result right: a process that is
// paused for longer than its lease wakes up beside the next holder, and a node that
// loses its data forgets its vote. Have the store check [Lock.Token], or guard what
// matters with a unique key.
package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrHeld means that another has the lock, or was trying for it at the same moment.
	ErrHeld = errors.New("the lock is held by another")
	// ErrNoQuorum means that too few nodes answered in time to tell who has the lock.
	ErrNoQuorum = errors.New("no quorum of lock nodes")
	// ErrLost is the cause with which a holder's context ends when the lock is no longer its own.
	ErrLost = errors.New("the lock was lost")
	// ErrMaxHold is that cause at [Config.MaxHold]. It wraps [ErrLost].
	ErrMaxHold = fmt.Errorf("%w: it was held for too long", ErrLost)
)

// Config tunes a [Locker]. Its zero value works.
type Config struct {
	// Namespace keeps the locks of different programs apart. The default is "default".
	Namespace string
	// Lease is how long a lock outlives a holder that has died. The default is 10 seconds.
	// A node has a quarter of it to answer, and at most a second.
	Lease time.Duration
	// MaxHold ends the renewals for a holder that hangs. The default is 10 minutes; below zero there is none.
	MaxHold time.Duration
	// MaxWait makes [Locker.Lock] give up with [ErrHeld]. By default it waits until its context ends.
	MaxWait time.Duration
	// Fair serves those who wait in the order in which they came. Give every locker of a name
	// the same value: an unfair one does not look at the line.
	Fair bool
	// Observe, if set, is called at the end of each attempt and each hold. It must not block.
	Observe func(Event)
}

// Event is the end of an attempt to lock, or of a hold. Re-entries have none.
type Event struct {
	Name string
	// Hold tells the end of a hold from that of an attempt.
	Hold bool
	// Took is how long the attempt or the hold lasted.
	Took time.Duration
	// Contended is set for an attempt that found the lock taken.
	Contended bool
	// Err is why the attempt failed, or why the lock was lost.
	Err error
}

// Locker takes locks. It is safe for concurrent use.
type Locker struct {
	config Config
	prefix string
	// sending makes every node get this locker's requests in one order, so that they split no vote.
	sending sync.Mutex
	nodes   []*node
	waiters waiters
	// lastToken is the highest that this locker has proposed or seen.
	lastToken atomic.Int64

	closed  chan struct{}
	closing sync.Once
}

// New returns a locker over independent nodes: no replicas, and no two on one server. Three or
// five survive the loss of one or two. Give their clients ContextTimeoutEnabled and MaxRetries -1.
// It panics without a node, or with a lease of under 10 ms.
func New(clients []redis.UniversalClient, config Config) *Locker {
	if config.Lease = cmp.Or(config.Lease, 10*time.Second); len(clients) == 0 || config.Lease < 10*time.Millisecond {
		panic("lock: no nodes, or a lease of under 10 ms")
	}
	config.MaxHold = cmp.Or(config.MaxHold, 10*time.Minute)
	if config.Observe == nil {
		config.Observe = func(Event) {}
	}
	l := &Locker{config: config, prefix: "lock:{" + cmp.Or(config.Namespace, "default") + "}:", closed: make(chan struct{})}
	for place, client := range clients {
		l.nodes = append(l.nodes, &node{locker: l, place: place, client: client, more: make(chan struct{}, 1)})
	}
	return l
}

// Close ends the locker's subscriptions, and waits for the requests that are on their way. Unlock
// first, and take no lock afterwards. It leaves the clients open.
func (l *Locker) Close() {
	l.closing.Do(func() { close(l.closed) })
	for _, n := range l.nodes {
		n.await()
	}
}

// TryLock tries once, and fails with [ErrHeld], [ErrNoQuorum] or ctx's error. The lock is renewed
// until it is unlocked or ctx ends. If ctx comes from a [Lock.Context] of this locker and name,
// the call enters that lock again, and it is freed at the last unlock.
func (l *Locker) TryLock(ctx context.Context, name string) (*Lock, error) {
	return l.lock(ctx, name, (*hold).tryOnce)
}

// Lock is [Locker.TryLock] that waits while another has the lock. A release wakes it, and it also
// tries again at random intervals. It does not wait for a quorum.
func (l *Locker) Lock(ctx context.Context, name string) (*Lock, error) {
	return l.lock(ctx, name, (*hold).await)
}

// Do waits for the lock, runs work under the lock's context, and unlocks even on a panic.
// If the lock was lost meanwhile, its error includes [ErrLost].
func (l *Locker) Do(ctx context.Context, name string, work func(context.Context) error) error {
	lock, err := l.Lock(ctx, name)
	return lock.run(err, work)
}

// TryDo is [Locker.Do] that tries once.
func (l *Locker) TryDo(ctx context.Context, name string, work func(context.Context) error) error {
	lock, err := l.TryLock(ctx, name)
	return lock.run(err, work)
}

func (l *Locker) lock(ctx context.Context, name string, acquire func(*hold, context.Context) error) (*Lock, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if outer, ok := ctx.Value(holdKey{l, name}).(*hold); ok {
		if lock := outer.enter(ctx); lock != nil {
			return lock, nil
		}
	}
	h, began := l.newHold(name), time.Now()
	err := acquire(h, ctx)
	if err != nil {
		h.giveBack(release)
	}
	l.config.Observe(Event{Name: name, Took: time.Since(began), Contended: h.contended, Err: err})
	if err != nil {
		return nil, err
	}
	return h.begin(ctx), nil
}

// Lock is one entry into a held lock.
type Lock struct {
	hold     *hold
	ctx      context.Context
	leave    func()
	unlocked atomic.Bool
}

// Context ends when the lock is no longer held. If it could not be renewed, that is with the cause
// [ErrLost], and before another can take it. Pass it on to enter the lock again.
func (l *Lock) Context() context.Context { return l.ctx }

// Token is above that of every earlier holder of the name. A store that refuses a lower token
// than it has seen is safe from a holder that was paused.
func (l *Lock) Token() int64 { return l.hold.token }

// Unlock ends this entry. The last one frees the lock, whatever has become of the context, unless
// another has it by now; it returns when a majority has heard. It may be called again.
func (l *Lock) Unlock() {
	if !l.unlocked.Swap(true) {
		l.leave()
	}
}

func (l *Lock) run(lockErr error, work func(context.Context) error) error {
	if lockErr != nil {
		return lockErr
	}
	defer l.Unlock()
	err := work(l.ctx)
	if cause := context.Cause(l.ctx); errors.Is(cause, ErrLost) && !errors.Is(err, ErrLost) {
		return errors.Join(err, cause)
	}
	return err
}
