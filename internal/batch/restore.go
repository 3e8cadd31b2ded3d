package batch

import (
	"context"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/postgres"
)

// DoubtOpen makes unknown every message that may have been sent since a backup was taken. It returns
// the batches, but for those of single messages, and how many messages. No worker may run meanwhile.
func DoubtOpen(ctx context.Context, db *sqlx.DB) (batches []uuid.UUID, doubted int, err error) {
	var open []struct {
		ID     uuid.UUID
		Single bool
	}
	err = db.SelectContext(ctx, &open, `SELECT id, single FROM batches WHERE finished_at IS NULL AND state <> 'cancelled' AND coalesce(send_at <= now(), true)`)
	for i := 0; i < len(open) && err == nil; i++ {
		if !open[i].Single {
			batches = append(batches, open[i].ID)
		}
		err = postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
			count, err := doubt(ctx, tx, open[i].ID)
			doubted += count
			return err
		})
	}
	return batches, doubted, err
}

func doubt(ctx context.Context, tx *sqlx.Tx, id uuid.UUID) (doubted int, err error) {
	h, err := Lock(ctx, tx, Everything, id)
	if err != nil {
		return 0, err
	}
	var open []int
	if err := tx.SelectContext(ctx, &open, `SELECT number FROM slices WHERE batch_id = $1 AND due_at IS NOT NULL`, id); err != nil {
		return 0, err
	}
	toUnknown := func(status Status) Status {
		return status.To(Unknown, ReasonRestored, "the database was restored from a backup, after which it may have been sent")
	}
	for _, number := range open {
		changed, err := amend(ctx, tx, id, number, func(s *Slice) []Change { return append(s.Each(Pending, toUnknown), s.Each(Sending, toUnknown)...) })
		if doubted += changed; err != nil {
			return 0, err
		}
	}
	if _, err := tx.ExecContext(ctx, `UPDATE slices SET job_id = NULL, claim = NULL, due_at = NULL WHERE batch_id = $1 AND due_at IS NOT NULL`, id); err != nil {
		return 0, err
	}
	_, err = h.finish(ctx, tx)
	return doubted, err
}
