package batch

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/jobs"
)

// Prune deletes some of the batches that ended longer ago than age, and returns how many.
// Each vanishes at once, and then goes a slice at a time, so no lock is held long.
func Prune(ctx context.Context, db *sqlx.DB, age time.Duration) (int, error) {
	var ids []uuid.UUID
	// Dated back, one that is left half done comes first next time.
	err := db.SelectContext(ctx, &ids, `
		UPDATE batches SET state = 'pruned', finished_at = '0001-01-01' WHERE id = ANY(ARRAY(
			SELECT id FROM batches WHERE finished_at < now() - make_interval(secs => $1)
			ORDER BY finished_at LIMIT 100 FOR NO KEY UPDATE SKIP LOCKED))
		RETURNING id`, age.Seconds())
	if err != nil {
		return 0, err
	}
	for _, id := range ids {
		if err := pruneBatch(ctx, db, id); err != nil {
			return 0, err
		}
	}
	return len(ids), nil
}

func pruneBatch(ctx context.Context, db *sqlx.DB, id uuid.UUID) error {
	numbers, err := slicesWith(ctx, db, id, "size", 0)
	if err != nil {
		return err
	}
	for _, number := range numbers {
		if err := postgres.InTx(ctx, db, func(tx *sqlx.Tx) error { return pruneSlice(ctx, tx, id, number) }); err != nil {
			return err
		}
	}
	_, err = db.ExecContext(ctx, `DELETE FROM batches WHERE id = $1`, id)
	return err
}

// pruneSlice finds the slice's rows in the two indexes by their keys, which only the slice knows.
func pruneSlice(ctx context.Context, tx *sqlx.Tx, id uuid.UUID, number int) error {
	s, err := loadSlice(ctx, tx, id, number, " FOR UPDATE")
	if err != nil {
		return err
	}
	var phones, unsentCodes pq.Int64Array
	var carrierIDs pq.StringArray
	var letters []string
	for i, status := range s.Statuses {
		phones, carrierIDs = append(phones, int64(s.Recipients[i].Phone)), append(carrierIDs, status.CarrierIDs...)
		if status.State == Dead {
			letters = append(letters, s.MessageID(i))
		}
		if status.State == Dead && status.Code != 0 && status.Taken == 0 {
			unsentCodes = append(unsentCodes, int64(status.Code))
		}
	}
	if err := jobs.Forget(ctx, tx, letters...); err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		WITH phones AS (DELETE FROM message_phones WHERE phone = ANY($3) AND batch_id = $1),
			carrier_ids AS (DELETE FROM message_carrier_ids WHERE carrier_id = ANY($4) AND batch_id = $1),
			log AS (DELETE FROM slice_log WHERE batch_id = $1 AND slice = $2),
			slice AS (DELETE FROM slices WHERE batch_id = $1 AND number = $2)
		SELECT return_coupon_codes(coupon_id, id, $5) FROM batches WHERE id = $1 AND $5::bigint[] IS NOT NULL`, id, number, phones, carrierIDs, unsentCodes)
	return err
}
