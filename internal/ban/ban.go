// Package ban keeps the bans of phones, addresses and merchants. PostgreSQL holds
// them, and every node checks them in its own memory.
package ban

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/live"
)

// Terms are what is the same for all values that are banned together.
type Terms struct {
	Kind      Kind       `json:"kind" db:"kind" enum:"phone,ip,merchant"`
	Reason    string     `json:"reason" db:"reason"`
	Author    string     `json:"author" db:"author"`
	ExpiresAt *time.Time `json:"expires_at" db:"expires_at" doc:"Null for good"`
}

// Ban is one ban.
type Ban struct {
	ID    int64  `json:"id,string" db:"id"`
	Value string `json:"value" db:"value" doc:"A number in E.164, a range of addresses, or a merchant's id"`
	Terms
	CreatedAt time.Time `json:"created_at" db:"created_at"`
}

const (
	columns = `id, value, kind, reason, author, expires_at, created_at`
	inForce = `(bans.expires_at IS NULL OR bans.expires_at > now())`
)

// Check says what is wrong with the terms, if anything.
func (t Terms) Check() error {
	switch {
	case t.Kind != Phone && t.Kind != IP && t.Kind != Merchant:
		return fault.Invalid.New("invalid_request", "kind must be phone, ip or merchant")
	case t.ExpiresAt != nil && !t.ExpiresAt.After(time.Now()):
		return fault.Invalid.New("invalid_time", "expires_at must be in the future")
	case len(t.Reason) > 500 || strings.ContainsRune(t.Reason, 0):
		return fault.Invalid.New("invalid_request", "reason must be text of at most 500 bytes")
	}
	return nil
}

// Add bans values, which are in their stored form, and returns how many bans that
// made or lengthened. It never shortens one.
func Add(ctx context.Context, tx *sqlx.Tx, terms Terms, values []string) (int, error) {
	version, err := live.Bump(ctx, tx, live.Bans)
	if err != nil {
		return 0, err
	}
	result, err := tx.ExecContext(ctx, `
		INSERT INTO bans (kind, value, reason, author, expires_at, version)
		SELECT $1, value, $3, $4, $5, $6 FROM (SELECT DISTINCT unnest($2::text[]) COLLATE "C" AS value ORDER BY 1) given
		ON CONFLICT (value, kind) DO UPDATE SET reason = $3, author = $4, expires_at = $5, version = $6, created_at = now()
		WHERE bans.expires_at < coalesce(excluded.expires_at, 'infinity')`,
		terms.Kind, pq.StringArray(values), terms.Reason, terms.Author, terms.ExpiresAt, version)
	if err != nil {
		return 0, err
	}
	added, err := result.RowsAffected()
	return int(added), err
}

// AddOne is [Add] for one value, and returns its ban as it now stands.
func AddOne(ctx context.Context, tx *sqlx.Tx, terms Terms, value string) (b Ban, err error) {
	if _, err = Add(ctx, tx, terms, []string{value}); err == nil {
		err = tx.GetContext(ctx, &b, `SELECT `+columns+` FROM bans WHERE value = $1 AND kind = $2`, value, terms.Kind)
	}
	return b, err
}

// Lift ends a ban.
func Lift(ctx context.Context, tx *sqlx.Tx, id int64) (lifted Ban, err error) {
	version, err := live.Bump(ctx, tx, live.Bans)
	if err != nil {
		return lifted, err
	}
	err = tx.GetContext(ctx, &lifted, `UPDATE bans SET expires_at = least(expires_at, now()), version = $2 WHERE id = $1 RETURNING `+columns, id, version)
	if errors.Is(err, sql.ErrNoRows) {
		err = fault.Missing("ban")
	}
	return lifted, err
}

// List returns up to limit bans that are in force, newest first, from before an id.
// A kind, and a value in its stored form, narrow it unless they are empty. An address
// also finds the ranges that cover it.
func List(ctx context.Context, db sqlx.QueryerContext, kind Kind, value string, before int64, limit int) (bans []Ban, err error) {
	byValue := `value = $2`
	if value == "" {
		byValue = `$2 = ''`
	} else if kind == IP {
		byValue = `CASE WHEN kind = 'ip' THEN value::inet >>= $2::inet END`
	}
	err = sqlx.SelectContext(ctx, db, &bans, `
		SELECT `+columns+` FROM bans WHERE ($1 = '' OR kind = $1) AND `+byValue+` AND `+inForce+` AND id < $3 ORDER BY id DESC LIMIT $4`,
		kind, value, before, limit)
	return bans, err
}
