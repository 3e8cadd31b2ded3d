// Package cronlock lets gocron's schedulers on several nodes run a job once among them. A tick is
// still lost while no node runs: for a job that must run, keep its due times in a database.
package cronlock

import (
	"context"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/volley/volley/lock"
)

// NewLocker returns a locker for [gocron.WithDistributedLocker]. gocron unlocks as soon as a job
// returns, so a node whose clock is behind would run a short job's tick again. The lock is therefore kept
// for atLeast: choose that above the nodes' clock skew, and below the job's interval.
func NewLocker(locker *lock.Locker, atLeast time.Duration) gocron.Locker {
	return jobLocker{locker, atLeast}
}

type jobLocker struct {
	locker  *lock.Locker
	atLeast time.Duration
}

func (l jobLocker) Lock(ctx context.Context, job string) (gocron.Lock, error) {
	// The job's context may end before the lock should.
	held, err := l.locker.TryLock(context.WithoutCancel(ctx), "cron:"+job)
	if err != nil {
		return nil, err
	}
	return jobLock{held, time.Now().Add(l.atLeast)}, nil
}

type jobLock struct {
	held  *lock.Lock
	until time.Time
}

func (l jobLock) Unlock(context.Context) error {
	if wait := time.Until(l.until); wait > 0 {
		time.AfterFunc(wait, l.held.Unlock)
	} else {
		l.held.Unlock()
	}
	return nil
}

// Elector is for [gocron.WithDistributedElector]. The node that first asks leads until it resigns or
// loses the lock. Give its locker a MaxHold below zero, or it stands for election again at that interval.
type Elector struct {
	locker *lock.Locker
	name   string

	mu   sync.Mutex
	held *lock.Lock
}

// NewElector returns an elector among those with the same name.
func NewElector(locker *lock.Locker, name string) *Elector {
	return &Elector{locker: locker, name: name}
}

// IsLeader implements [gocron.Elector]. Its error is that of [lock.Locker.TryLock].
func (e *Elector) IsLeader(ctx context.Context) (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.held != nil && e.held.Context().Err() == nil {
		return nil
	}
	e.resign()
	e.held, err = e.locker.TryLock(context.WithoutCancel(ctx), e.name)
	return err
}

// Resign lets another node lead at once. Call it after the scheduler's shutdown.
func (e *Elector) Resign() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.resign()
}

func (e *Elector) resign() {
	if e.held != nil {
		e.held.Unlock()
		e.held = nil
	}
}
