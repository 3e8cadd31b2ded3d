package batch

import (
	"context"
	"database/sql"
	"errors"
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
	MaxTurns      = 16
	maxUrgentRows = 100
)

// Turn is the job of working for a moment on whichever slices of a batch are
// free, and then going to the back of the merchant's line. Turns are all alike:
// a batch with open slices has at least one, and a spare one ends by itself.
type Turn struct {
	BatchID uuid.UUID `json:"batch_id"`
}

// Kind implements [jobs.Args].
func (Turn) Kind() string { return "batch_turn" }

// Urgent reports whether the batch takes the urgent lane.
func (h *Header) Urgent() bool { return h.Category == Verification && h.Total <= maxUrgentRows }

// enqueueTurns adds a turn for each of so many slices, up to [MaxTurns].
func (h *Header) enqueueTurns(ctx context.Context, tx outbox.DB, openSlices int) error {
	options := jobs.Options{Queue: BulkQueue, Share: h.MerchantID.String(), Delay: h.delay()}
	if h.Urgent() {
		options.Queue, options.Share = UrgentQueue, ""
	}
	if h.Text == "" { // the one who writes the text calls the others
		openSlices = min(openSlices, 1)
	}
	return jobs.Enqueue(ctx, tx, options, slices.Repeat([]Turn{{h.ID}}, min(openSlices, MaxTurns))...)
}

// NextDue returns how long it is until a free slice is due. It returns false
// when every open slice, if there is any, is in another turn's hands.
func (h *Header) NextDue(ctx context.Context, db *sqlx.DB) (time.Duration, bool, error) {
	var seconds sql.NullFloat64
	err := db.GetContext(ctx, &seconds, `
		SELECT extract(epoch FROM min(due_at) - now()) FROM slices WHERE batch_id = $1 AND due_at IS NOT NULL AND claim IS NULL`, h.ID)
	return time.Duration(max(seconds.Float64, 0) * float64(time.Second)), seconds.Valid, err
}

// Finish marks the batch finished, if none of its slices is open.
func (h *Header) Finish(ctx context.Context, db *sqlx.DB) error {
	return postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
		// The lock comes first, so that the check sees a replay that it waited for.
		if _, err := lockHeader(ctx, tx, h.ID); err != nil {
			return err
		}
		return h.finish(ctx, tx)
	})
}

func (h *Header) finish(ctx context.Context, tx *sqlx.Tx) error {
	_, err := tx.ExecContext(ctx, `
		UPDATE batches SET state = 'finished', finished_at = clock_timestamp(), waiting_reason = '', waiting_until = NULL
		WHERE id = $1 AND state = 'running' AND NOT EXISTS (SELECT FROM slices WHERE batch_id = $1 AND due_at IS NOT NULL)`, h.ID)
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

// AppointWriter reports whether the job is the one that writes the batch's text,
// so that two turns never pay for it twice. The job stays so until it dies.
func (h *Header) AppointWriter(ctx context.Context, db *sqlx.DB, jobID int64) (bool, error) {
	err := db.GetContext(ctx, &jobID, `
		UPDATE batches SET writer_job_id = $2 WHERE id = $1 AND text = '' AND coalesce(writer_job_id, $2) = $2
		RETURNING writer_job_id`, h.ID, jobID)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}

// StoreText stores the text that was written from the brief, unless the batch
// has one by now, and calls the turns that will send it.
func (h *Header) StoreText(ctx context.Context, db *sqlx.DB, text string) error {
	return persist(ctx, func() error {
		return postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
			current, err := lockHeader(ctx, tx, h.ID)
			if err != nil || current.Text != "" {
				return err
			}
			current.Text = text
			if _, err := tx.ExecContext(ctx, `UPDATE batches SET text = $2 WHERE id = $1`, h.ID, text); err != nil {
				return err
			}
			return current.enqueueTurns(ctx, tx, current.slices())
		})
	})
}

func (h *Header) slices() int { return (h.Total + sliceSize - 1) / sliceSize }

// Fail has the batch's pending messages made dead, for a cause that is not their
// own. New turns do that a slice at a time, so jobTx stays short for any batch.
func Fail(ctx context.Context, jobTx *sql.Tx, id uuid.UUID, cause jobs.Cause) error {
	tx := postgres.Wrap(jobTx)
	h, err := lockHeader(ctx, tx, id)
	if err != nil || h.State == Finished {
		return err
	}
	_, err = tx.ExecContext(ctx,
		`UPDATE batches SET fault_reason = $2, fault_detail = $3, writer_job_id = NULL WHERE id = $1`, id, cause.Reason, cause.Detail)
	if err != nil {
		return err
	}
	return h.enqueueTurns(ctx, tx, 1)
}
