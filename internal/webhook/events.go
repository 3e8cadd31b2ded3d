package webhook

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/jobs"
)

// Queue is the webhooks' own, so that they hold up no SMS.
const Queue = "webhooks"

// Calls is how many a worker makes at once.
const Calls = 256

const eventStep = 5000

// Call is the job of telling one webhook of one event. Texts, and the numbers in them, are read only when it runs.
type Call struct {
	WebhookID uuid.UUID       `json:"webhook_id" db:"webhook_id"`
	ID        string          `json:"id"`
	Type      string          `json:"type" db:"type"`
	At        time.Time       `json:"at" db:"at"`
	Data      json.RawMessage `json:"data" db:"data"`
}

// Kind implements [jobs.Args].
func (Call) Kind() string { return "webhook" }

// enqueue gives each webhook a share of its own, so that a slow one has only a few calls under way.
func enqueue(ctx context.Context, tx *sqlx.Tx, calls []Call) error {
	byWebhook := map[uuid.UUID][]Call{}
	for _, call := range calls {
		call.ID = "msg_" + rand.Text()
		byWebhook[call.WebhookID] = append(byWebhook[call.WebhookID], call)
	}
	for id, calls := range byWebhook {
		if err := jobs.Enqueue(ctx, tx, jobs.Options{Queue: Queue, Share: "webhook " + id.String()}, calls...); err != nil {
			return err
		}
	}
	return nil
}

// Test has a webhook called with the event webhook.test.
func Test(ctx context.Context, tx *sqlx.Tx, merchantID, id uuid.UUID) (Webhook, error) {
	w, err := Get(ctx, tx, merchantID, id)
	if err != nil {
		return w, err
	}
	return w, enqueue(ctx, tx, []Call{{WebhookID: id, Type: "webhook.test", At: time.Now().UTC(), Data: json.RawMessage("{}")}})
}

// FanOut turns the stored events into calls. The outcomes of one slice's messages share a call.
func FanOut(ctx context.Context, db *sqlx.DB) error {
	for {
		var waiting bool
		if err := db.GetContext(ctx, &waiting, `SELECT EXISTS (SELECT FROM events)`); err != nil || !waiting {
			return err
		}
		var calls []Call
		err := postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
			err := tx.SelectContext(ctx, &calls, `
				WITH taken AS (
					DELETE FROM events WHERE id = ANY(ARRAY(SELECT id FROM events ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED)) RETURNING *
				), merged AS (
					SELECT id, merchant_id, type, happened_at, data FROM taken WHERE type <> $2
					UNION ALL
					SELECT min(id), merchant_id, type, max(happened_at), (data - 'versions') || jsonb_build_object('versions', jsonb_agg(data->'versions'->0))
					FROM taken WHERE type = $2 GROUP BY merchant_id, type, data - 'versions')
				SELECT w.id AS webhook_id, type, happened_at AS at, data FROM merged
				JOIN webhooks w ON w.merchant_id = merged.merchant_id AND type = ANY(w.events) AND NOT w.disabled ORDER BY merged.id`, eventStep, messageOutcomes)
			if err != nil {
				return err
			}
			return enqueue(ctx, tx, calls)
		})
		if err != nil || len(calls) < eventStep/10 {
			return err
		}
	}
}
