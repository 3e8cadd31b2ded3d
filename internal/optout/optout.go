// Package optout keeps the numbers that want no marketing from a merchant.
package optout

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/sms"
)

// Detail is the detail of a message that is skipped for an opt-out.
const Detail = "the number has opted out of marketing"

// OptOut is one number's.
type OptOut struct {
	Phone     string    `json:"phone" db:"phone"`
	CreatedAt time.Time `json:"created_at" db:"created_at"`
}

const columns = `'+' || phone AS phone, created_at`

// Add records an opt-out. A repeat keeps the first time.
func Add(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, phone sms.Number) (o OptOut, err error) {
	err = sqlx.GetContext(ctx, db, &o, `
		INSERT INTO opt_outs (merchant_id, phone) VALUES ($1, $2)
		ON CONFLICT (merchant_id, phone) DO UPDATE SET phone = $2 RETURNING `+columns, merchantID, phone)
	return o, err
}

// Remove undoes an opt-out.
func Remove(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, phone sms.Number) (o OptOut, err error) {
	err = sqlx.GetContext(ctx, db, &o, `DELETE FROM opt_outs WHERE merchant_id = $1 AND phone = $2 RETURNING `+columns, merchantID, phone)
	if errors.Is(err, sql.ErrNoRows) {
		err = fault.Missing("opt-out")
	}
	return o, err
}

// List returns up to limit opt-outs whose numbers come after one.
func List(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, after sms.Number, limit int) (all []OptOut, err error) {
	err = sqlx.SelectContext(ctx, db, &all,
		`SELECT `+columns+` FROM opt_outs WHERE merchant_id = $1 AND phone > $2 ORDER BY opt_outs.phone LIMIT $3`, merchantID, after, limit)
	return all, err
}

// Among returns those of some numbers that have opted out.
func Among(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, phones []sms.Number) (map[sms.Number]bool, error) {
	var found []sms.Number
	err := sqlx.SelectContext(ctx, db, &found, `SELECT phone FROM opt_outs WHERE merchant_id = $1 AND phone = ANY($2::bigint[])`, merchantID, postgres.Int64s(phones))
	out := make(map[sms.Number]bool, len(found))
	for _, phone := range found {
		out[phone] = true
	}
	return out, err
}
