package batch

import (
	"context"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/postgres"
)

// A batch's counts are the sum over its slices. Once it has ended, that is kept as its tally until the next change.
var (
	sumOfSlices = `(SELECT ARRAY[` + eachState("sum(%[1]s)") + `] FROM slices WHERE batch_id = batches.id)`
	sumCounts   = `coalesce(tally, ` + sumOfSlices + `) AS counts`
)

// Tally sums some of the batches of several slices that have ended.
func Tally(ctx context.Context, db *sqlx.DB) error {
	return postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
		var ids pq.StringArray
		err := tx.GetContext(ctx, &ids, `SELECT ARRAY(
			SELECT id FROM batches WHERE finished_at IS NOT NULL AND tally IS NULL AND total > 1000 LIMIT 20 FOR NO KEY UPDATE SKIP LOCKED)`)
		if err == nil && len(ids) > 0 { // a statement of its own, to see all that was committed before the locks
			_, err = tx.ExecContext(ctx, `UPDATE batches SET tally = `+sumOfSlices+` WHERE id = ANY($1::uuid[])`, ids)
		}
		return err
	})
}

// dropTally locks the batch, so that no new one is made until the transaction ends.
func dropTally(ctx context.Context, tx *sqlx.Tx, id uuid.UUID) error {
	_, err := tx.ExecContext(ctx, `
		UPDATE batches SET tally = NULL WHERE id = (SELECT CASE WHEN tally IS NOT NULL THEN id END FROM batches WHERE id = $1 FOR NO KEY UPDATE)`, id)
	return err
}
