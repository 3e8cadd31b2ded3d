package batch

import (
	"context"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
)

// Backlog is what one batch has left to send.
type Backlog struct {
	MerchantID uuid.UUID `db:"merchant_id"`
	Messages   int       `db:"messages"`
}

// Backlogs returns those of the batches that are moving.
func Backlogs(ctx context.Context, db sqlx.QueryerContext) (backlogs []Backlog, err error) {
	err = sqlx.SelectContext(ctx, db, &backlogs, `
		SELECT merchant_id, (SELECT coalesce(sum(pending), 0) FROM slices WHERE batch_id = batches.id AND due_at IS NOT NULL) AS messages
		FROM batches WHERE finished_at IS NULL AND state = 'running' AND NOT single AND (greatest(send_at, waiting_until) > now()) IS NOT TRUE`)
	return backlogs, err
}
