// Package webhook tells merchants what has happened, in the form of Standard Webhooks.
package webhook

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/base64"
	"errors"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/fault"
)

const mostWebhooks = 10

// The events whose data is read when they are delivered. The SQL function emit_event stores them.
const (
	batchFinished   = "batch.finished"
	messageOutcomes = "message.outcomes"
	replyReceived   = "reply.received"
)

// Events are the types that a webhook can take.
var Events = []string{batchFinished, messageOutcomes, replyReceived, "opt_out.added", "opt_out.removed", "quota.warning"}

// Webhook is one of a merchant's endpoints.
type Webhook struct {
	ID        uuid.UUID      `json:"id" db:"id"`
	URL       string         `json:"url" db:"url"`
	Events    pq.StringArray `json:"events" db:"events"`
	Disabled  bool           `json:"disabled" db:"disabled" doc:"An answer of 410 sets it too"`
	CreatedAt time.Time      `json:"created_at" db:"created_at"`
	Secret    string         `json:"secret,omitempty" db:"secret" doc:"Shown once: a repeat under the same Idempotency-Key leaves it out"`
}

const columns = `id, url, events, disabled, created_at`

// Changes holds what to set. A new webhook needs a url.
type Changes struct {
	URL      string   `json:"url,omitempty" maxLength:"2000"`
	Events   []string `json:"events,omitempty" uniqueItems:"true" enum:"batch.finished,message.outcomes,reply.received,opt_out.added,opt_out.removed,quota.warning" doc:"The default is all"`
	Disabled *bool    `json:"disabled,omitempty"`
}

// NewSecret returns a key in the form that the receivers' libraries take.
func NewSecret() string {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	return "whsec_" + base64.StdEncoding.EncodeToString(key)
}

// Create adds a webhook.
func Create(ctx context.Context, tx *sqlx.Tx, guard Guard, merchantID uuid.UUID, changes Changes, secret string) (Webhook, error) {
	if err := guard.checkURL(changes.URL); err != nil {
		return Webhook{}, err
	}
	if others, err := List(ctx, tx, merchantID, uuid.Max, mostWebhooks); err != nil {
		return Webhook{}, err
	} else if len(others) == mostWebhooks {
		return Webhook{}, fault.Conflict.New("too_many_webhooks", "a merchant has at most %d webhooks: delete one", mostWebhooks)
	}
	if len(changes.Events) == 0 {
		changes.Events = slices.Clone(Events)
	}
	return one(ctx, tx, `INSERT INTO webhooks (merchant_id, id, url, events, disabled, secret) VALUES ($1, $2, $3, $4, $5, $6) RETURNING `+columns,
		merchantID, uuid.Must(uuid.NewV7()), changes.URL, pq.StringArray(changes.Events), cmp.Or(changes.Disabled, new(false)), secret)
}

// Update changes a webhook. Calls that wait go to its new URL.
func Update(ctx context.Context, tx *sqlx.Tx, guard Guard, merchantID, id uuid.UUID, changes Changes) (Webhook, error) {
	if changes.URL != "" {
		if err := guard.checkURL(changes.URL); err != nil {
			return Webhook{}, err
		}
	}
	return one(ctx, tx, `
		UPDATE webhooks SET url = coalesce(nullif($3, ''), url), events = coalesce(nullif($4::text[], '{}'), events), disabled = coalesce($5, disabled)
		WHERE merchant_id = $1 AND id = $2 RETURNING `+columns, merchantID, id, changes.URL, pq.StringArray(changes.Events), changes.Disabled)
}

// Get returns one of a merchant's webhooks.
func Get(ctx context.Context, db sqlx.QueryerContext, merchantID, id uuid.UUID) (Webhook, error) {
	return one(ctx, db, `SELECT `+columns+` FROM webhooks WHERE merchant_id = $1 AND id = $2`, merchantID, id)
}

// Delete removes a webhook, and so drops the calls that wait for it.
func Delete(ctx context.Context, tx *sqlx.Tx, merchantID, id uuid.UUID) (Webhook, error) {
	return one(ctx, tx, `DELETE FROM webhooks WHERE merchant_id = $1 AND id = $2 RETURNING `+columns, merchantID, id)
}

// List returns up to limit webhooks that came before one, newest first.
func List(ctx context.Context, db sqlx.QueryerContext, merchantID, before uuid.UUID, limit int) (all []Webhook, err error) {
	err = sqlx.SelectContext(ctx, db, &all, `SELECT `+columns+` FROM webhooks WHERE merchant_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3`, merchantID, before, limit)
	return all, err
}

func one(ctx context.Context, db sqlx.QueryerContext, query string, args ...any) (w Webhook, err error) {
	if err = sqlx.GetContext(ctx, db, &w, query, args...); errors.Is(err, sql.ErrNoRows) {
		err = fault.Missing("webhook")
	}
	return w, err
}
