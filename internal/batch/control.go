package batch

import (
	"context"
	"log/slog"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
)

// Pauser is who has paused a batch.
type Pauser string

// The pausers. Only an operator lifts an operator's pause.
const (
	ByMerchant Pauser = "merchant"
	ByOperator Pauser = "operator"
	ByFailures Pauser = "failures"
)

// A batch pauses itself when so many have failed, as many again are still to go,
// and the failures are this percentage of all that have an outcome.
const (
	leastFailures  = 200
	failingPercent = 90
)

// Failing reports whether nearly all of some outcomes are failures.
func Failing(failures, successes int) bool {
	return failures > 0 && 100*failures >= failingPercent*(failures+successes)
}

// A Control is what a caller can do to a batch that it has locked. To repeat one is harmless.
type Control func(h *Header, ctx context.Context, tx *sqlx.Tx, caller Scope) error

// RefuseSingle fails for the hidden batch of single messages, which holds other requests' too.
func (h *Header) RefuseSingle() error {
	if h.Single {
		return fault.Conflict.New("single_message", "this is a single message, which has no batch of its own")
	}
	return nil
}

func (h *Header) errEnded() error {
	return fault.Conflict.New("batch_"+h.State, "the batch is %s", h.State)
}

func (h *Header) refuseOperatorsPause(caller Scope) error {
	if h.PausedBy == ByOperator && !caller.All {
		return fault.Forbidden.New("paused_by_operator", "an operator has paused the batch, and only an operator can let it go on")
	}
	return nil
}

// Pause is a [Control]. From its commit on, no message is marked for sending.
func (h *Header) Pause(ctx context.Context, tx *sqlx.Tx, caller Scope) error {
	by := ByMerchant
	if caller.All {
		by = ByOperator
	}
	if h.State == Finished || h.State == Cancelled {
		return h.errEnded()
	} else if h.State == Paused && by == ByMerchant {
		return nil
	}
	return h.setState(ctx, tx, Paused, by)
}

// Resume is a [Control].
func (h *Header) Resume(ctx context.Context, tx *sqlx.Tx, caller Scope) error {
	if h.State == Cancelled {
		return h.errEnded()
	} else if err := h.refuseOperatorsPause(caller); err != nil || h.State != Paused {
		return err
	}
	if err := h.setState(ctx, tx, Running, ""); err != nil {
		return err
	}
	return h.start(ctx, tx, 1)
}

// Cancel is a [Control] that holds as a pause does, and for good. Turns then skip
// the pending messages, a slice at a time. For a finished batch it only rules out a replay.
func (h *Header) Cancel(ctx context.Context, tx *sqlx.Tx, _ Scope) error {
	if h.State == Cancelled {
		return nil
	}
	b, err := Get(ctx, tx, Everything, h.ID)
	if err != nil {
		return err
	} else if h.State == Finished && b.Counts[Dead] == 0 {
		return h.errEnded()
	}
	if err := h.setState(ctx, tx, Cancelled, ""); err != nil || h.FinishedAt != nil {
		return err
	}
	h.SendAt = nil
	return h.start(ctx, tx, min(h.slices(), 4))
}

func (h *Header) setState(ctx context.Context, tx *sqlx.Tx, state string, by Pauser) error {
	_, err := tx.ExecContext(ctx, `
		UPDATE batches SET state = $2, paused_by = $3, paused_itself = paused_itself OR $3 = 'failures', waiting_reason = '', waiting_until = NULL
		WHERE id = $1`, h.ID, state, by)
	return err
}

// PauseIfFailing pauses a batch whose messages nearly all fail, once.
func (h *Header) PauseIfFailing(ctx context.Context, db *sqlx.DB, logger *slog.Logger) error {
	if h.PausedItself || h.Total < 2*leastFailures {
		return nil
	}
	b, err := Get(ctx, db, Everything, h.ID)
	failures := b.Counts[Failed] + b.Counts[Dead] + b.Counts[Undelivered]
	if err != nil || min(failures, b.Counts[Pending]) < leastFailures || !Failing(failures, b.Counts[Sent]+b.Counts[Delivered]) {
		return err
	}
	return h.whileLocked(ctx, db, func(tx *sqlx.Tx, current *Header) error {
		if current.State != Running || current.PausedItself {
			return nil
		}
		logger.Error("a batch pauses itself: nearly all of its messages fail", "batch", h.ID)
		return current.setState(ctx, tx, Paused, ByFailures)
	})
}
