// Package idempotency gives a repeated request its first answer.
package idempotency

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/internal/postgres"
)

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

// Life is how long a key lasts.
const Life = 7 * 24 * time.Hour

// ErrRacing means that the same request is under way, and that this one should come again.
var ErrRacing = errors.New("the same request is under way")

// Outcome is what became of one request.
type Outcome[T any] struct {
	Answer T
	Err    error
	// Created is set if it made something, or may have: the commit's answer can be lost.
	Created bool
}

// Do runs create in a transaction that also stores its answer, unless the key has
// one already. Requests with one key run one after the other. The answer is stored
// as JSON, so it must hold no secret.
func Do[T any](ctx context.Context, db *sqlx.DB, request Request, create func(*sqlx.Tx) (T, error)) (T, error) {
	for {
		outcome := Try(ctx, db, []Request{request}, func(tx *sqlx.Tx, _ []int) ([]T, error) {
			answer, err := create(tx)
			return []T{answer}, err
		})[0]
		if !errors.Is(outcome.Err, ErrRacing) {
			return outcome.Answer, outcome.Err
		}
		// Waiting here, and not on the lock, holds no connection while a long list is stored.
		if err := pause.For(ctx, 50*time.Millisecond); err != nil {
			return outcome.Answer, err
		}
	}
}

// Try is [Do] for several requests in one transaction, and does not wait for a race.
// create is given the places of those that are new, and returns an answer for each.
func Try[T any](ctx context.Context, db *sqlx.DB, requests []Request, create func(tx *sqlx.Tx, fresh []int) ([]T, error)) []Outcome[T] {
	g := newGroup[T](requests)
	return g.end(postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
		// Two statements, so that the second sees what a racer committed before it let go.
		if err := g.lock(ctx, tx); err != nil {
			return err
		}
		fresh, err := g.sortOut(ctx, tx)
		if err != nil || len(fresh) == 0 {
			return err
		}
		answers, err := create(tx, fresh)
		if err != nil {
			return err
		}
		for i, place := range fresh {
			g.outcomes[place].Answer = answers[i]
		}
		return g.store(ctx, tx, fresh, Write{})
	}))
}

// Write is an expression that makes things, with its arguments, which it numbers from $6.
type Write struct {
	SQL  string
	Args []any
}

// Guarded is [Try] without a transaction or a lock, for things that constraints guard. decide gives each
// new request an answer or a refusal, from what was read before the call. One statement then makes the
// things and stores the answers. If a racer has come first, that fails whole, with the constraint's error.
func Guarded[T any](ctx context.Context, db *sqlx.DB, requests []Request, decide func(fresh []int) ([]Outcome[T], Write)) []Outcome[T] {
	g := newGroup[T](requests)
	fresh, err := g.sortOut(ctx, db)
	if err != nil || len(fresh) == 0 {
		return g.end(err)
	}
	decided, write := decide(fresh)
	var granted []int
	for i, place := range fresh {
		if decided[i].Err == nil {
			g.outcomes[place], granted = decided[i], append(granted, place)
		}
	}
	if len(granted) > 0 {
		err = g.store(ctx, db, granted, write)
	}
	for i, place := range fresh { // a refusal may rest on a grant before it
		g.outcomes[place].Err = cmp.Or(err, decided[i].Err)
	}
	return g.outcomes
}

// Blank empties some texts in the stored answer about a thing, which it finds by the
// thing's id and by the time of the transaction that made both.
func Blank(ctx context.Context, tx *sqlx.Tx, createdAt time.Time, id string, fields ...string) error {
	// As text, since PostgreSQL cannot take every JSON string apart.
	_, err := tx.ExecContext(ctx, `
		UPDATE idempotency_keys SET answer = regexp_replace(answer::text, $3, '"\1":""', 'g')::json
		WHERE created_at = $1 AND starts_with(answer::text, '{"id":"' || $2::text || '"')`,
		createdAt, id, `"(`+strings.Join(fields, "|")+`)":"(?:[^"\\]|\\.)*"`)
	return err
}

// Prune deletes the keys that have run out, in small steps.
func Prune(ctx context.Context, db *sqlx.DB) error {
	return postgres.DeleteAllOld(ctx, db, "idempotency_keys", "created_at", Life)
}
