// Package copytask has briefs written through the queue: those of generation tasks, and those of batches.
package copytask

import (
	"context"
	"encoding/json"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/jobs"
	"github.com/volley/volley/sms"
)

// The states of an item. A failed one was refused before anything was spent.
const (
	Pending = "pending"
	Done    = "done"
	Failed  = "failed"
	Dead    = "dead"
)

// WholeBatch is the position of the brief of a batch that is written once.
const WholeBatch = -1

// Item is one brief, and what has become of it.
type Item struct {
	Position     int               `json:"position" db:"position" doc:"Its place in the task, from 0"`
	MerchantID   uuid.UUID         `json:"merchant_id" db:"merchant_id"`
	Brief        string            `json:"brief" db:"brief"`
	State        string            `json:"state" db:"state" enum:"pending,done,failed,dead"`
	Reason       string            `json:"reason,omitempty" db:"reason" doc:"Why it waits, or has no text"`
	Detail       string            `json:"detail,omitempty" db:"detail"`
	Text         string            `json:"text" db:"text"`
	Source       copywriter.Source `json:"source,omitempty" db:"source"`
	GenerationID *uuid.UUID        `json:"generation_id,omitempty" db:"generation_id"`
}

// Items returns up to limit of a task's or a batch's, from one position to before another.
func Items(ctx context.Context, db sqlx.QueryerContext, id uuid.UUID, from, until, limit int) (items []Item, err error) {
	err = sqlx.SelectContext(ctx, db, &items, `
		SELECT position, merchant_id, coalesce(commission->>'brief', '') AS brief, state, reason, detail, text, source, generation_id FROM generation_items
		WHERE task_id = $1 AND position >= $2::bigint AND position < $3::bigint ORDER BY position LIMIT $4`, id, from, until, limit)
	return items, err
}

// Order adds items, by their positions, with a job for each that is new.
func Order(ctx context.Context, tx *sqlx.Tx, id uuid.UUID, ofBatch bool, commissions map[int]copywriter.Commission) error {
	data, err := json.Marshal(commissions)
	if err != nil {
		return err
	}
	var added []struct {
		Position   int
		MerchantID uuid.UUID `db:"merchant_id"`
	}
	err = tx.SelectContext(ctx, &added, `
		INSERT INTO generation_items (task_id, position, merchant_id, phone, commission)
		SELECT $1, key::int, (value->>'merchant_id')::uuid, (value->>'phone')::bigint, value FROM jsonb_each($2::jsonb) ORDER BY 2
		ON CONFLICT DO NOTHING RETURNING position, merchant_id`, id, string(data))
	byMerchant := map[uuid.UUID][]Job{}
	for _, item := range added {
		byMerchant[item.MerchantID] = append(byMerchant[item.MerchantID], Job{TaskID: id, Position: item.Position, MerchantID: item.MerchantID, OfBatch: ofBatch})
	}
	for _, own := range byMerchant {
		if err == nil {
			err = jobs.Enqueue(ctx, tx, own[0].options(), own...)
		}
	}
	return err
}

// Drop deletes some of a batch's items, or without positions all. Their jobs then do nothing.
func Drop(ctx context.Context, db sqlx.ExecerContext, id uuid.UUID, positions ...int64) error {
	_, err := db.ExecContext(ctx, `DELETE FROM generation_items WHERE task_id = $1 AND ($2::int[] IS NULL OR position = ANY($2))`, id, pq.Int64Array(positions))
	return err
}

// Erase takes a person out of the items for them. One that has yet to be written fails.
func Erase(ctx context.Context, db sqlx.ExecerContext, scope batch.Scope, phone sms.Number) error {
	_, err := db.ExecContext(ctx, `
		UPDATE generation_items SET phone = NULL, commission = '{}', text = '', state = 'failed', reason = 'erased', detail = ''
		WHERE phone = $3 AND ($1 OR merchant_id = $2)`, scope.All, scope.MerchantID, phone)
	return err
}
