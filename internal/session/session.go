// Package session keeps the console's log-ins. Each stands for an API key, and only its hash is stored.
package session

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/postgres"
)

// Life is how long a log-in lasts, and LinkLife how long a link that makes one.
const (
	Life     = 12 * time.Hour
	LinkLife = time.Hour
)

// ErrUnknown is for a token that has ended, or never was one.
var ErrUnknown = errors.New("no such session")

// Start returns the token of a new log-in.
func Start(ctx context.Context, db sqlx.ExecerContext, key access.Hash) (string, error) {
	return add(ctx, db, key, false, Life)
}

// NewLink returns a token that [Redeem] takes once.
func NewLink(ctx context.Context, db sqlx.ExecerContext, key access.Hash) (string, error) {
	return add(ctx, db, key, true, LinkLife)
}

func add(ctx context.Context, db sqlx.ExecerContext, key access.Hash, isLink bool, life time.Duration) (string, error) {
	token := rand.Text()
	hash := access.HashOf(token)
	_, err := db.ExecContext(ctx, `INSERT INTO sessions VALUES ($1, $2, $3, now() + make_interval(secs => $4))`, hash[:], key[:], isLink, life.Seconds())
	return token, err
}

// Find returns the key of a log-in.
func Find(ctx context.Context, db sqlx.QueryerContext, token string) (access.Hash, error) {
	return keyOf(ctx, db, `SELECT key_hash FROM sessions WHERE hash = $1 AND NOT is_link AND expires_at > now()`, token)
}

// Redeem uses a link up, and returns its key.
func Redeem(ctx context.Context, db sqlx.QueryerContext, token string) (access.Hash, error) {
	return keyOf(ctx, db, `DELETE FROM sessions WHERE hash = $1 AND is_link AND expires_at > now() RETURNING key_hash`, token)
}

// End logs out.
func End(ctx context.Context, db sqlx.QueryerContext, token string) error {
	_, err := keyOf(ctx, db, `DELETE FROM sessions WHERE hash = $1 RETURNING key_hash`, token)
	return err
}

func keyOf(ctx context.Context, db sqlx.QueryerContext, query, token string) (key access.Hash, err error) {
	hash, stored := access.HashOf(token), []byte(nil)
	if err = sqlx.GetContext(ctx, db, &stored, query, hash[:]); errors.Is(err, sql.ErrNoRows) {
		return key, ErrUnknown
	}
	copy(key[:], stored)
	return key, err
}

// Prune deletes those that have ended.
func Prune(ctx context.Context, db *sqlx.DB) error {
	return postgres.DeleteAllOld(ctx, db, "sessions", "expires_at", 0)
}
