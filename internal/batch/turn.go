package batch

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/jobs"
	"github.com/volley/volley/outbox"
)

// The queues, or lanes.
const (
	UrgentQueue = "urgent"
	BulkQueue   = "bulk"
)

const (
	// MaxTurns is how many workers' goroutines serve one batch, and one merchant, at once.
	MaxTurns = 16
	// WorkerTurns is how many turns of the bulk lane one worker runs at once.
	WorkerTurns   = 64
	maxUrgentRows = 100
)

// Turn is the job of working for a moment on whichever slices of a batch are
// free, and then going to the back of the merchant's line.
type Turn struct {
	BatchID uuid.UUID `json:"batch_id"`
	// A running batch always has a main turn. Spare ones add speed: they use the room that
	// the merchant's main turns leave, and go when they find nothing to do.
	Spare bool `json:"spare,omitempty"`
}

// Kind implements [jobs.Args].
func (Turn) Kind() string { return "batch_turn" }

// Urgent reports whether the batch takes the urgent lane.
func (h *Header) Urgent() bool { return h.Category == Verification && h.Total <= maxUrgentRows }

func (h *Header) turnOptions() jobs.Options {
	if h.Urgent() {
		return jobs.Options{Queue: UrgentQueue, Delay: h.Delay()}
	}
	return jobs.Options{Queue: BulkQueue, Share: h.MerchantID.String(), Delay: h.Delay()}
}

// start adds the main turn, and a spare for each further slice.
func (h *Header) start(ctx context.Context, tx outbox.DB, openSlices int) error {
	if openSlices == 0 {
		return nil
	}
	// Main turns go before spare ones, and those of small batches first: 10 rows by 6 minutes, 1,000 by 4 seconds.
	options := h.turnOptions()
	if h.Unwritten() { // so that it can be read and approved before send_at
		options.Delay = 0
	}
	options.Lead = time.Hour + time.Hour/time.Duration(max(h.Total, 10))
	if err := jobs.Enqueue(ctx, tx, options, Turn{BatchID: h.ID}); err != nil {
		return err
	}
	return h.addSpares(ctx, tx, openSlices-1)
}

func (h *Header) addSpares(ctx context.Context, tx outbox.DB, count int) error {
	if h.Text == "" || h.Unapproved { // they are called when it can be sent
		return nil
	}
	return jobs.Enqueue(ctx, tx, h.turnOptions(), slices.Repeat([]Turn{{BatchID: h.ID, Spare: true}}, min(count, MaxTurns-1))...)
}

// RestSpare notes that a spare turn is leaving because the batch cannot move.
func (h *Header) RestSpare(ctx context.Context, db *sqlx.DB) error {
	_, err := db.ExecContext(ctx, `UPDATE batches SET resting_turns = resting_turns + 1 WHERE id = $1`, h.ID)
	return err
}

// RecallSpares brings the resting turns back.
func (h *Header) RecallSpares(ctx context.Context, db *sqlx.DB) error {
	if h.RestingTurns == 0 {
		return nil
	}
	return h.whileLocked(ctx, db, func(tx *sqlx.Tx, current *Header) error {
		if _, err := tx.ExecContext(ctx, `UPDATE batches SET resting_turns = 0 WHERE id = $1`, h.ID); err != nil {
			return err
		}
		return current.addSpares(ctx, tx, current.RestingTurns)
	})
}

func (h *Header) whileLocked(ctx context.Context, db *sqlx.DB, work func(tx *sqlx.Tx, current *Header) error) error {
	return postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
		current, err := Lock(ctx, tx, Everything, h.ID)
		if err != nil {
			return err
		}
		return work(tx, current)
	})
}

// Due is how long it is until a slice is due, and what it waits for.
type Due struct {
	Seconds float64
	Reason  string
}

// NextDue returns the first free slice's. It returns nil when every open slice, if there is any, is in another turn's hands.
func (h *Header) NextDue(ctx context.Context, db *sqlx.DB) (*Due, error) {
	var first []*Due
	err := db.SelectContext(ctx, &first, `
		SELECT greatest(extract(epoch FROM due_at - now()), 0) AS seconds, wait_reason AS reason
		FROM slices WHERE batch_id = $1 AND due_at IS NOT NULL AND claim IS NULL ORDER BY due_at LIMIT 1`, h.ID)
	if len(first) == 0 {
		return nil, err
	}
	return first[0], err
}

// Finish ends the batch if none of its slices is open, and reports whether it has ended.
func (h *Header) Finish(ctx context.Context, db *sqlx.DB) (ended bool, err error) {
	// The lock comes first, so that the check sees a replay that it waited for.
	err = h.whileLocked(ctx, db, func(tx *sqlx.Tx, current *Header) (err error) {
		ended, err = current.finish(ctx, tx)
		return err
	})
	return ended, err
}

// finish needs a header that has been locked.
func (h *Header) finish(ctx context.Context, tx *sqlx.Tx) (ended bool, err error) {
	if h.FinishedAt != nil {
		return true, nil
	}
	result, err := tx.ExecContext(ctx, `
		UPDATE batches SET state = CASE state WHEN 'cancelled' THEN state ELSE 'finished' END, finished_at = clock_timestamp(),
			paused_by = '', resting_turns = 0, waiting_reason = '', waiting_until = NULL
		WHERE id = $1 AND NOT EXISTS (SELECT FROM slices WHERE batch_id = $1 AND due_at IS NOT NULL)`, h.ID)
	if err != nil {
		return false, err
	}
	if count, err := result.RowsAffected(); count == 0 {
		return false, err
	}
	return true, h.announceEnd(ctx, tx)
}

func (h *Header) announceEnd(ctx context.Context, tx *sqlx.Tx) (err error) {
	if !h.Single {
		_, err = tx.ExecContext(ctx, `SELECT emit_event($1, 'batch.finished', to_jsonb($2::text))`, h.MerchantID, h.ID)
	}
	return err
}

// SetWaiting shows why the batch is not moving, and for how long. An empty reason clears it.
func (h *Header) SetWaiting(ctx context.Context, db *sqlx.DB, reason string, wait time.Duration) error {
	h.WaitingReason = reason
	_, err := db.ExecContext(ctx, `
		UPDATE batches SET waiting_reason = $2, waiting_until = CASE WHEN $2 <> '' THEN now() + make_interval(secs => $3) END
		WHERE id = $1 AND state = 'running'`, h.ID, reason, wait.Seconds())
	return err
}

// DecideSandbox settles for good whether a batch that came before any worker is a sandbox one.
func (h *Header) DecideSandbox(ctx context.Context, db *sqlx.DB, sandbox bool) error {
	if h.Sandbox != nil {
		return nil
	}
	return db.GetContext(ctx, &h.Sandbox, `UPDATE batches SET sandbox = coalesce(sandbox, $2) WHERE id = $1 RETURNING sandbox`, h.ID, sandbox)
}

func (h *Header) slices() int { return (h.Total + sliceSize - 1) / sliceSize }

// Fail has the batch's pending messages made dead, for a cause that is not their
// own. New turns do that a slice at a time, so jobTx stays short for any batch.
func Fail(ctx context.Context, jobTx *sql.Tx, id uuid.UUID, cause jobs.Cause) error {
	tx := postgres.Wrap(jobTx)
	h, err := Lock(ctx, tx, Everything, id)
	if err != nil || h.FinishedAt != nil {
		return err
	}
	_, err = tx.ExecContext(ctx,
		`UPDATE batches SET fault_reason = $2, fault_detail = $3 WHERE id = $1`, id, cause.Reason, cause.Detail)
	if h.SendAt = nil; err != nil {
		return err
	}
	return h.start(ctx, tx, 1)
}
