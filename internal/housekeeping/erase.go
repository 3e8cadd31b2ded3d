package housekeeping

import (
	"context"
	"errors"

	"github.com/volley/volley/internal/copytask"
	"github.com/volley/volley/internal/copywriter"

	"github.com/volley/volley/internal/inbound"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/audience"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/internal/schedule"
	"github.com/volley/volley/sms"
)

// Erasure is what was erased.
type Erasure struct {
	Messages int `json:"messages"`
	Contacts int `json:"contacts"`
}

// Erase removes a person's contact, and their number and values from every message in a scope. Their
// opt-outs and bans stay, or they could be texted again. If it fails half way, to repeat it does the rest.
func Erase(ctx context.Context, db *sqlx.DB, scope batch.Scope, phone sms.Number) (e Erasure, err error) {
	// First, so that no new batch takes them from an audience or a schedule.
	if e.Contacts, err = audience.Erase(ctx, db, scope, phone); err != nil {
		return e, err
	}
	if err := errors.Join(schedule.Erase(ctx, db, scope, phone), inbound.Erase(ctx, db, scope, phone)); err != nil {
		return e, err
	}
	for {
		ids, err := batch.MessagesTo(ctx, db, scope, phone, 1000)
		if err != nil {
			return e, err
		} else if len(ids) == 0 {
			return e, errors.Join(coupon.Erase(ctx, db, scope, phone), copytask.Erase(ctx, db, scope, phone), copywriter.Erase(ctx, db, scope, phone))
		}
		for _, id := range ids {
			if err := postgres.InTx(ctx, db, func(tx *sqlx.Tx) error { return eraseMessage(ctx, tx, id) }); err != nil && !fault.IsMissing(err) {
				return e, err
			}
			e.Messages++
		}
	}
}

func eraseMessage(ctx context.Context, tx *sqlx.Tx, id batch.MessageID) error {
	h, err := batch.Lock(ctx, tx, batch.Everything, id.Batch)
	if err != nil {
		return err
	}
	if err := h.Erase(ctx, tx, id); err != nil {
		return err
	}
	switch {
	case h.Single:
		return idempotency.Blank(ctx, tx, h.CreatedAt, id.String(), "phone", "text", "reference")
	case h.Total == 1:
		return idempotency.Blank(ctx, tx, h.CreatedAt, h.ID.String(), "text", "brief")
	}
	return nil
}
