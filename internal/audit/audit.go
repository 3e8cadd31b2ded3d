// Package audit keeps who changed what.
package audit

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
)

// Entry is one change.
type Entry struct {
	ID         uuid.UUID  `json:"id" db:"id"`
	Operator   string     `json:"operator,omitempty" db:"operator" doc:"Empty when the merchant itself acted"`
	MerchantID *uuid.UUID `json:"merchant_id,omitempty" db:"merchant_id"`
	Merchant   string     `json:"merchant,omitempty" db:"merchant"`
	Action     string     `json:"action" db:"action"`
	Target     string     `json:"target" db:"target" doc:"The call's path, and the id of what it made. Numbers are masked."`
	Detail     string     `json:"detail,omitempty" db:"detail" doc:"What an operator sent"`
	Address    string     `json:"address,omitempty" db:"address"`
	CreatedAt  time.Time  `json:"created_at" db:"created_at"`
}

// Record adds an entry.
func Record(ctx context.Context, db sqlx.ExecerContext, e Entry) error {
	_, err := db.ExecContext(ctx, `INSERT INTO audit_log (id, operator, merchant_id, action, target, detail, address) VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		uuid.Must(uuid.NewV7()), e.Operator, e.MerchantID, e.Action, e.Target, e.Detail, e.Address)
	return err
}

// List returns up to limit entries that came before one, newest first. A merchant does not see where operators are.
func List(ctx context.Context, db sqlx.QueryerContext, scope batch.Scope, before uuid.UUID, limit int) (entries []Entry, err error) {
	err = sqlx.SelectContext(ctx, db, &entries, `
		SELECT id, operator, merchant_id, coalesce((SELECT name FROM merchants m WHERE m.id = merchant_id), '') AS merchant, action, target, detail,
			CASE WHEN $4 OR operator = '' THEN address ELSE '' END AS address, created_at
		FROM audit_log WHERE `+scope.Narrowing()+` AND id < $2 ORDER BY id DESC LIMIT $3`, scope.MerchantID, before, limit, scope.All)
	return entries, err
}
