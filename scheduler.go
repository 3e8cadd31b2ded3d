package volley

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/volley/volley/internal/pulse"
	"github.com/volley/volley/internal/session"
	"github.com/volley/volley/sms"

	"github.com/volley/volley/internal/copytask"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/live"
	"github.com/volley/volley/internal/wordlist"

	"github.com/volley/volley/internal/webhook"

	"github.com/go-co-op/gocron/v2"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/housekeeping"
	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/schedule"
	"github.com/volley/volley/internal/usage"
	"github.com/volley/volley/jobs"
	"github.com/volley/volley/lock"
	"github.com/volley/volley/outbox"
)

// A dead leader is replaced within leaderLease and one electionInterval.
const (
	leaderLease      = 3 * time.Second
	electionInterval = 400 * time.Millisecond
	fireInterval     = 250 * time.Millisecond
	inboundInterval  = 250 * time.Millisecond
	sweepInterval    = 2 * time.Second
)

// RunScheduler runs until ctx ends. Of all that run, the one with the lock
// publishes the outbox and sweeps up after failures, and the others stand by. All fire the schedules.
func RunScheduler(ctx context.Context, config Config) error {
	return runRole(ctx, node.Scheduler, config, func(r *role) error {
		broker, err := r.openBroker()
		if err != nil {
			return err
		}
		locker, err := r.openLocker("leader", lock.Config{Lease: leaderLease, MaxHold: -1})
		if err != nil {
			return err
		}
		firer := &schedule.Firer{DB: r.db, Logger: r.Logger}
		if firer.Locker, err = r.openLocker("schedule", lock.Config{Lease: leaderLease}); err != nil {
			return err
		}
		if firer.Words, err = live.Follow(ctx, r.hub, live.Words, wordlist.Load); err != nil {
			return err
		}
		r.closers = append(r.closers, firer.Wait)
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		s := &scheduler{role: r, locker: locker, firer: firer, relay: outbox.NewRelay(r.db.DB, broker, outbox.RelayConfig{
			Rooms: r.rooms,
			Wake:  outbox.Listen(ctx, r.DatabaseURL), Logger: r.Logger,
		})}
		cron, err := s.arrange(ctx)
		if err != nil {
			return err
		}
		r.atEnd(func() error { defer s.assume(ctx, standingBy); return cron.Shutdown() })
		if err := r.ready(); err != nil {
			return err
		}
		cron.Start()
		jobs.DrainBroker(ctx, r.db.DB, broker, r.Logger)
		return nil
	})
}

func (r *role) rooms() map[string]outbox.Room {
	workers := max(r.roster.Count(node.Worker), 1)
	return map[string]outbox.Room{
		batch.BulkQueue: {PerShare: batch.MaxTurns, Capacity: batch.WorkerTurns * workers},
		webhook.Queue:   {Capacity: webhook.Calls * workers},
		copytask.Queue:  {PerShare: copytask.AtOnce * workers, Capacity: copytask.AtOnce * workers},
	}
}

// post is a scheduler's part in the fleet, and what it logs on taking it.
type post string

const (
	standingBy post = "standing by"
	leading    post = "leading"
	// The database's guards make it safe for every scheduler to work; the lock only saves effort.
	withoutQuorum post = "working without a lock quorum"
)

type scheduler struct {
	*role
	locker *lock.Locker
	firer  *schedule.Firer
	relay  *outbox.Relay

	mu        sync.Mutex
	post      post
	stopRelay func() // nil while standing by
}

func (s *scheduler) arrange(ctx context.Context) (gocron.Scheduler, error) {
	cron, err := gocron.NewScheduler(gocron.WithGlobalJobOptions(
		gocron.WithSingletonMode(gocron.LimitModeReschedule), gocron.WithStartAt(gocron.WithStartImmediately())))
	if err != nil {
		return nil, err
	}
	every := func(interval time.Duration, task func()) {
		_, jobErr := cron.NewJob(gocron.DurationJob(interval), gocron.NewTask(task))
		err = errors.Join(err, jobErr)
	}
	every(electionInterval, func() { s.elect(ctx) })
	every(fireInterval, func() { _ = s.firer.Tick(ctx) }) // the sweeps report a database that is down
	// Apart, so that a broker that hangs does not hold up the sweep after a worker.
	every(sweepInterval, s.duty(ctx, "sweep the outbox", s.relay.Sweep))
	every(sweepInterval, s.duty(ctx, "sweep the slices", s.sweepSlices))
	onDB := func(work func(context.Context, *sqlx.DB) error) func(context.Context) error {
		return func(ctx context.Context) error { return work(ctx, s.db) }
	}
	every(inboundInterval, s.duty(ctx, "settle receipts", s.inbox().Settle))
	every(inboundInterval, s.duty(ctx, "call for webhooks", onDB(webhook.FanOut)))
	every(sweepInterval, s.duty(ctx, "tally batches", onDB(batch.Tally)))
	every(10*time.Second, s.duty(ctx, "sweep the generations", onDB(copywriter.Sweep)))
	every(10*time.Second, s.duty(ctx, "roll up the usage", onDB(usage.RollUp)))
	every(10*time.Second, s.duty(ctx, "prune old batches", onDB(housekeeping.Prune)))
	every(10*time.Minute, s.duty(ctx, "prune idempotency keys", onDB(idempotency.Prune)))
	every(10*time.Minute, s.duty(ctx, "prune samples", onDB(pulse.Prune)))
	every(10*time.Minute, s.duty(ctx, "prune sessions", onDB(session.Prune)))
	return cron, err
}

// elect tries for the lock, and if it wins returns only when it has lost it.
func (s *scheduler) elect(ctx context.Context) {
	err := s.locker.TryDo(ctx, "scheduler", func(held context.Context) error {
		s.assume(ctx, leading)
		<-held.Done()
		return context.Cause(held)
	})
	if ctx.Err() == nil && !errors.Is(err, lock.ErrHeld) {
		s.assume(ctx, withoutQuorum)
	} else {
		s.assume(ctx, standingBy)
	}
}

func (s *scheduler) assume(ctx context.Context, next post) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if next == s.post {
		return
	}
	if s.post = next; next == withoutQuorum {
		s.Logger.Error(string(next))
	} else if ctx.Err() == nil {
		s.Logger.Info(string(next))
	}

	switch {
	case next == standingBy && s.stopRelay != nil:
		s.stopRelay()
		s.stopRelay = nil
	case next != standingBy && s.stopRelay == nil:
		ctx, cancel := context.WithCancel(ctx)
		var relaying sync.WaitGroup
		relaying.Go(func() { s.relay.Run(ctx) })
		s.stopRelay = func() { cancel(); relaying.Wait() }
	}
}

// duty returns a task that only a working scheduler does.
func (s *scheduler) duty(ctx context.Context, name string, work func(context.Context) error) func() {
	return func() {
		s.mu.Lock()
		working := s.stopRelay != nil
		s.mu.Unlock()
		if !working {
			return
		}
		if err := work(ctx); err != nil && ctx.Err() == nil {
			s.Logger.Warn("cannot "+name+"; will try again", "error", err)
		}
	}
}

func (s *scheduler) sweepSlices(ctx context.Context) error {
	unknown, err := batch.Sweep(ctx, s.db)
	if s.pulse.Add(pulse.Fleet, pulse.Answer+sms.Unknown.String(), float64(unknown)); unknown > 0 {
		s.Logger.Warn("a dead worker left messages whose outcome is unknown", "messages", unknown)
	}
	return err
}
