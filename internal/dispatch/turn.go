package dispatch

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/jobs"
)

const (
	// A turn lasts one to two of these, at random, so that turns do not all end together.
	shortTurn = time.Second
	// longTurn is for a turn that has the worker to itself. Ending it leaves the
	// channel idle while the last answers come in, and makes room for nobody.
	longTurn = 10 * time.Second
	// recordGrace is how long answers may still be recorded after the job is cancelled.
	recordGrace = 5 * time.Second
)

// turn is one run of a [batch.Turn].
type turn struct {
	*Dispatcher
	job   *jobs.Job[batch.Turn]
	batch *batch.Header
	// quotaLeft is the parts of the daily quota, as last read and less this turn's own.
	quotaLeft atomic.Int64
	// moved is set once the turn has handed a group over.
	moved  atomic.Bool
	groups atomic.Int32
	began  time.Time
	length time.Duration
}

func (d *Dispatcher) beginTurn(ctx context.Context, job *jobs.Job[batch.Turn]) (*turn, error) {
	header, err := batch.Load(ctx, d.DB, batch.Everything, job.Args.BatchID)
	if err != nil {
		return nil, err
	}
	if err := header.DecideSandbox(ctx, d.DB, d.onSandbox()); err != nil {
		return nil, err
	}
	return &turn{Dispatcher: d, job: job, batch: header, began: time.Now(), length: shortTurn + rand.N(shortTurn)}, nil
}

func (d *Dispatcher) onSandbox() bool { return d.lines[0].info.Sandbox }

func (t *turn) over() bool {
	elapsed := time.Since(t.began)
	return t.job.Stopping.Err() != nil || elapsed > longTurn || elapsed > t.length && (t.turns.Load() > 1 || t.batch.RestingTurns > 0)
}

// run works on slice after slice. It returns nil when the batch needs this turn no more.
func (t *turn) run(ctx context.Context) error {
	closure, claim := t.closure(), t.batch.Claim
	switch {
	case t.batch.FinishedAt != nil:
		return nil
	case closure != nil:
		claim = t.batch.ClaimOpen
	case t.batch.State == batch.Paused, t.batch.Unapproved:
		return t.leavePaused(ctx)
	case t.onSandbox() && !t.batch.OnSandbox(): // a real batch waits for a real worker
		return wait{waitChannel, time.Second}
	case t.batch.Unwritten():
		return t.awaitText(ctx)
	case t.batch.Delay() > 0:
		return until{*t.batch.SendAt}
	}

	// What is claimed or handed over has to be recorded, even at the end of a drain.
	recording, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(recordGrace, cancel) })()

	for {
		slice, err := claim(recording, t.DB, t.job.Lease)
		if err != nil {
			return err
		} else if slice == nil {
			return t.idle(ctx)
		}
		err = t.workOn(ctx, recording, slice, closure)
		if releaseErr := slice.Release(recording); releaseErr != nil {
			return releaseErr
		} else if err == nil && (t.over() || closure == nil && t.closure() != nil) {
			err = errTurnOver
		}
		if errors.Is(err, errTurnOver) && t.moved.Load() {
			return cmp.Or(t.batch.RecallSpares(ctx, t.DB), err)
		} else if err != nil {
			return err
		}
	}
}

// leavePaused ends the turn. A resume or an approval starts another.
func (t *turn) leavePaused(ctx context.Context) error {
	ended, err := t.finish(ctx)
	switch {
	case ended || err != nil:
		return err
	case t.job.Args.Spare:
		return t.batch.RestSpare(ctx, t.DB)
	case t.batch.ExpiresAt != nil:
		return until{*t.batch.ExpiresAt}
	}
	return nil
}

func (t *turn) workOn(ctx, recording context.Context, slice *batch.Held, closure func(batch.Status) batch.Status) error {
	if closure == nil {
		return t.send(ctx, recording, slice)
	}
	if err := slice.Commit(recording, slice.Each(batch.Pending, closure)); err != nil || t.batch.Expired() || t.batch.State == batch.Cancelled {
		return err
	}
	return errTurnOver // the cause may have been lifted
}

// closure returns what becomes of the pending messages of a batch that must send
// no more, or nil.
func (t *turn) closure() func(batch.Status) batch.Status {
	withhold := func(reason, detail string) func(batch.Status) batch.Status {
		return func(status batch.Status) batch.Status { return status.Withheld(reason, detail) }
	}
	switch {
	case t.batch.State == batch.Cancelled:
		return withhold(batch.ReasonCancelled, "")
	case t.batch.Expired():
		return withhold(batch.ReasonExpired, "")
	case t.Policy.Bans().Merchant(t.batch.MerchantID):
		return withhold(batch.ReasonBanned, batch.BannedMerchant)
	case t.batch.OnSandbox() && !t.onSandbox():
		return withhold(batch.ReasonSandboxOnly, "accepted on the sandbox, so never sent on a real channel")
	case t.batch.FaultReason != "":
		return func(status batch.Status) batch.Status {
			return status.To(batch.Dead, t.batch.FaultReason, t.batch.FaultDetail)
		}
	}
	return nil
}

func (t *turn) idle(ctx context.Context) error {
	due, err := t.batch.NextDue(ctx, t.DB)
	switch {
	case err != nil:
		return err
	case due == nil:
		if ended, err := t.finish(ctx); ended || err != nil || t.job.Args.Spare {
			return err
		}
		return wait{length: time.Second} // the main turn stays, in case the others leave
	case due.Seconds == 0:
		return errTurnOver
	default:
		return wait{due.Reason, time.Duration(due.Seconds * float64(time.Second))}
	}
}

func (t *turn) showWait(ctx context.Context, w wait) error {
	if w.reason == "" {
		return nil
	}
	return t.batch.SetWaiting(ctx, t.DB, w.reason, w.length)
}
