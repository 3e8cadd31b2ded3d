package schedule

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/volley/volley/internal/live"
	"github.com/volley/volley/internal/wordlist"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/lock"
)

const (
	// concurrentRuns keeps one long audience from delaying other schedules, and bounds the memory and the connections.
	concurrentRuns = 4
	lookedAt       = 1000
)

// Firer runs the schedules that are due. Every scheduler has one.
type Firer struct {
	DB     *sqlx.DB
	Locker *lock.Locker
	Words  *live.Copy[wordlist.Lists]
	Logger *slog.Logger

	mu sync.Mutex
	// due are in their order, and firing are those in a goroutine's hands.
	due     []uuid.UUID
	firing  map[uuid.UUID]bool
	running int
	ended   sync.WaitGroup
}

// Tick starts on what is due, and does not wait for it.
func (f *Firer) Tick(ctx context.Context) error {
	var due []uuid.UUID
	err := f.DB.SelectContext(ctx, &due, `SELECT id FROM schedules WHERE NOT paused AND next_at <= now() ORDER BY next_at LIMIT $1`, lookedAt)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.due = due; f.firing == nil {
		f.firing = map[uuid.UUID]bool{}
	}
	for range min(len(due), concurrentRuns-f.running) {
		f.running++
		f.ended.Go(func() {
			for id := f.next(uuid.Nil, false); id != uuid.Nil; {
				id = f.next(id, f.fire(ctx, id))
			}
		})
	}
	return err
}

// Wait returns when all that was started has ended.
func (f *Firer) Wait() { f.ended.Wait() }

// next trades the schedule that a goroutine has had for another, or else ends the goroutine. One that
// has run may have more to catch up, and goes to the back.
func (f *Firer) next(had uuid.UUID, ran bool) uuid.UUID {
	f.mu.Lock()
	defer f.mu.Unlock()
	if delete(f.firing, had); ran {
		f.due = append(f.due, had)
	}
	for len(f.due) > 0 {
		id := f.due[0]
		if f.due = f.due[1:]; !f.firing[id] {
			f.firing[id] = true
			return id
		}
	}
	f.running--
	return uuid.Nil
}

// fire reports whether it has dealt with a due time. The lock's winner does the work, and the others
// stop. Without a quorum, or if the lock is lost half way, the schedule's row lock serves.
func (f *Firer) fire(ctx context.Context, id uuid.UUID) bool {
	held, err := f.Locker.TryLock(ctx, "schedule:"+id.String())
	if err == nil {
		defer held.Unlock()
	} else if !errors.Is(err, lock.ErrNoQuorum) {
		return false
	}
	var run *Run
	err = postgres.InTx(ctx, f.DB, func(tx *sqlx.Tx) (err error) {
		run, err = runDue(ctx, tx, *f.Words.Get(), id)
		return err
	})
	switch {
	case err != nil && ctx.Err() == nil:
		f.Logger.Warn("cannot run a schedule; will try again", "schedule", id, "error", err)
	case err == nil && run != nil && (run.State == Missed || run.State == Failed):
		f.Logger.Warn("a schedule's run made no batch", "schedule", id, "due", run.ScheduledFor, "state", run.State, "reason", run.Reason)
	}
	return err == nil && run != nil
}
