package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"

	"github.com/volley/volley/outbox"
	"github.com/volley/volley/queue"
)

const (
	// maxCrashes is generous, because a job also counts the deaths that its neighbours cause.
	maxCrashes = 20
	// settleTimeout bounds the recording of an outcome. Past it the lease runs
	// out, and the job runs again.
	settleTimeout = 5 * time.Second
)

// deliver sees one delivery through. The outcome is in the database before the
// broker hears of it.
func (w *Worker) deliver(ctx, stopping context.Context, body []byte) queue.Verdict {
	pointer, err := outbox.ParsePointer(body)
	if err != nil {
		return queue.Reject
	}
	var claimed outbox.Claimed
	bid := outbox.Bid{Pointer: pointer, Token: uuid.New()}
	// Holding the delivery while the database is away keeps it from spinning in the broker.
	err = w.persist(stopping, "claim a job", func() error {
		select {
		case result := <-w.together.claims.Join(struct{}{}, bid):
			claimed = result.Claimed
			return result.err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if errors.Is(err, outbox.ErrNotHeld) {
		return queue.Ack
	} else if err != nil {
		return queue.Requeue
	}

	ctx, span := claimed.StartSpan(ctx)
	defer span.End()
	ctx, release := w.leases.hold(ctx, claimed.Lease)
	defer release()
	t, outcome := w.prepare(claimed)
	if outcome == nil {
		outcome = w.work(ctx, stopping, t)
	}
	if outcome != nil && errors.Is(context.Cause(ctx), errShutDown) {
		outcome = Snooze(0)
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	if err := w.persist(ctx, "record a job's outcome", func() error { return w.settle(ctx, claimed, t, outcome) }); err != nil {
		w.config.Logger.WarnContext(ctx, "a job's outcome was not recorded", "job", claimed.ID, "kind", claimed.Kind, "error", err)
	}
	return queue.Ack
}

func (w *Worker) prepare(claimed outbox.Claimed) (task, error) {
	decode := w.kinds[claimed.Kind]
	if decode == nil {
		// Retried, since during an upgrade another worker may know it.
		return task{}, WithReason(ReasonUnknownKind, fmt.Errorf("no handler for the kind %q", claimed.Kind))
	}
	t, err := decode(claimed)
	if err == nil && claimed.Crashes >= maxCrashes {
		err = GiveUp(WithReason(ReasonCrashLoop, errors.New("each worker that took the job died")))
	}
	return t, err
}

func (w *Worker) work(ctx, stopping context.Context, t task) (err error) {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	defer func() {
		if value := recover(); value != nil {
			w.config.Logger.ErrorContext(ctx, "a job panicked", "panic", value, "stack", string(debug.Stack()))
			err = WithReason(ReasonPanic, fmt.Errorf("panic: %v", value))
		}
	}()
	return t.work(ctx, stopping)
}

func (w *Worker) settle(ctx context.Context, claimed outbox.Claimed, t task, outcome error) error {
	observe := func(outcome string) {
		if w.config.Observe != nil {
			w.config.Observe(claimed.Kind, outcome)
		}
	}
	if outcome == nil {
		observe("done")
		return <-w.together.completions.Join(struct{}{}, claimed.Lease)
	}
	if snooze, ok := errors.AsType[snoozeError](outcome); ok {
		observe("snoozed")
		return outbox.Postpone(ctx, w.db, claimed.Lease, snooze.delay, claimed.Failures)
	}
	trace.SpanFromContext(ctx).SetStatus(codes.Error, causeOf(outcome).Reason)
	failures := claimed.Failures + 1
	delay, retry := w.config.RetryDelays.After(failures)
	if retry && !errors.As(outcome, new(giveUpError)) {
		observe("retried")
		w.config.Logger.WarnContext(ctx, "a job failed; will retry", "job", claimed.ID, "kind", claimed.Kind, "attempt", failures, "error", outcome)
		return outbox.Postpone(ctx, w.db, claimed.Lease, delay, failures)
	}
	observe("dead")
	w.config.Logger.ErrorContext(ctx, "a job is dead", "job", claimed.ID, "kind", claimed.Kind, "error", outcome)
	return w.bury(ctx, claimed, t, causeOf(outcome))
}

func (w *Worker) bury(ctx context.Context, claimed outbox.Claimed, t task, cause Cause) error {
	tx, err := w.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if held, err := outbox.Complete(ctx, tx, claimed.Lease); len(held) == 0 {
		return cmp.Or(err, outbox.ErrNotHeld)
	}
	if t.bury != nil {
		err = t.bury(ctx, tx, cause)
	} else {
		err = Bury(ctx, tx, DeadLetter{
			ID: fmt.Sprintf("job-%d", claimed.ID), Kind: claimed.Kind, Queue: claimed.Queue, Share: claimed.Share,
			Payload: claimed.Payload, Cause: cause, Attempts: claimed.Failures + 1,
		})
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}

// persist repeats a database step until it works, the job is another's, or ctx ends.
func (w *Worker) persist(ctx context.Context, step string, try func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := try()
		if errors.Is(err, outbox.ErrNotHeld) {
			return struct{}{}, backoff.Permanent(err)
		} else if err != nil {
			w.config.Logger.WarnContext(ctx, "cannot "+step+"; will try again", "error", err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(time.Second)), backoff.WithMaxElapsedTime(0))
	return err
}
