// Package idempotency gives a repeated request its first answer.
package idempotency

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/postgres"
)

const lifetime = `interval '7 days'`

// Request identifies one attempt to create something.
type Request struct {
	Caller uuid.UUID
	Route  string
	// Key is the caller's own name for the request. It may be empty.
	Key string
	// Fingerprint is a hash of what is asked.
	Fingerprint []byte
	// OneAtATime makes requests with one fingerprint take turns even without a key.
	OneAtATime bool
}

var errRacing = errors.New("the same request is under way")

// Do runs create in a transaction that also stores its answer, unless the key
// has one already. Requests with one key run one after the other.
// The answer is stored as JSON, so it must hold no secret.
func Do[T any](ctx context.Context, db *sqlx.DB, request Request, create func(*sqlx.Tx) (T, error)) (answer T, err error) {
	for {
		err = postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
			if err := request.lock(ctx, tx); err != nil {
				return err
			}
			stored, err := request.firstAnswer(ctx, tx)
			if err != nil {
				return err
			} else if stored != nil {
				return json.Unmarshal(stored, &answer)
			}
			if answer, err = create(tx); err != nil || request.Key == "" {
				return err
			}
			if stored, err = json.Marshal(answer); err != nil {
				return err
			}
			return request.store(ctx, tx, stored)
		})
		if !errors.Is(err, errRacing) {
			return answer, err
		}
		// Waiting here, and not on the lock, holds no connection while a long list is stored.
		select {
		case <-ctx.Done():
			return answer, ctx.Err()
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func (r Request) lock(ctx context.Context, tx *sqlx.Tx) error {
	name := fmt.Sprintf("%s %s key %s", r.Caller, r.Route, r.Key)
	if r.Key == "" && !r.OneAtATime {
		return nil
	} else if r.Key == "" {
		name = fmt.Sprintf("%s %s fingerprint %x", r.Caller, r.Route, r.Fingerprint)
	}
	var locked bool
	if err := tx.GetContext(ctx, &locked, `SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0))`, name); err != nil || locked {
		return err
	}
	return errRacing
}

func (r Request) firstAnswer(ctx context.Context, tx *sqlx.Tx) (answer []byte, err error) {
	if r.Key == "" {
		return nil, nil
	}
	var fingerprint []byte
	err = tx.QueryRowContext(ctx, `
		SELECT fingerprint, answer FROM idempotency_keys
		WHERE caller = $1 AND route = $2 AND key = $3 AND created_at > now() - `+lifetime,
		r.Caller, r.Route, r.Key).Scan(&fingerprint, &answer)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, nil
	case err == nil && !bytes.Equal(fingerprint, r.Fingerprint):
		return nil, fault.Invalid.New("idempotency_key_reused", "this Idempotency-Key was used for a different request: send a new key")
	default:
		return answer, err
	}
}

func (r Request) store(ctx context.Context, tx *sqlx.Tx, answer []byte) error {
	_, err := tx.ExecContext(ctx, `
		INSERT INTO idempotency_keys (caller, route, key, fingerprint, answer) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (caller, route, key) DO UPDATE SET fingerprint = $4, answer = $5, created_at = now()`,
		r.Caller, r.Route, r.Key, r.Fingerprint, string(answer))
	return err
}

// Prune deletes the keys that have run out, in small steps.
func Prune(ctx context.Context, db *sqlx.DB) error {
	const step = 10_000
	for {
		result, err := db.ExecContext(ctx, `
			DELETE FROM idempotency_keys WHERE ctid = ANY(ARRAY(
				SELECT ctid FROM idempotency_keys WHERE created_at < now() - `+lifetime+` LIMIT $1))`, step)
		if err != nil {
			return err
		}
		if deleted, err := result.RowsAffected(); err != nil || deleted < step {
			return err
		}
	}
}
