// Package idempotency gives a repeated request its first answer.
package idempotency

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/pause"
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
		outcome := Try(ctx, db, []Request{request}, func(tx *sqlx.Tx, _ []int) ([]Outcome[T], error) {
			answer, err := create(tx)
			return []Outcome[T]{{Answer: answer}}, err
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
// create is given the places of those that are new, and returns an answer or a refusal for each.
func Try[T any](ctx context.Context, db *sqlx.DB, requests []Request, create func(tx *sqlx.Tx, fresh []int) ([]Outcome[T], error)) []Outcome[T] {
	outcomes := make([]Outcome[T], len(requests))
	err := postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
		fresh, err := sortOut(ctx, tx, requests, outcomes)
		if err != nil || len(fresh) == 0 {
			return err
		}
		answers, err := create(tx, fresh)
		if err != nil {
			return err
		}
		for i, place := range fresh {
			outcomes[place] = answers[i]
		}
		fresh = slices.DeleteFunc(fresh, func(place int) bool { return outcomes[place].Err != nil })
		if err := store(ctx, tx, requests, outcomes, fresh); err != nil {
			return err
		}
		for _, place := range fresh {
			outcomes[place].Created = true
		}
		return nil
	})
	for i := range outcomes {
		outcomes[i].Err = cmp.Or(outcomes[i].Err, err)
	}
	return outcomes
}

// lockName is empty for a request that need not take turns.
func (r Request) lockName() string {
	if r.Key != "" {
		return fmt.Sprintf("%s %s key %s", r.Caller, r.Route, r.Key)
	} else if r.OneAtATime {
		return fmt.Sprintf("%s %s fingerprint %x", r.Caller, r.Route, r.Fingerprint)
	}
	return ""
}

// sortOut settles the requests that race or repeat, and returns the places of the others.
func sortOut[T any](ctx context.Context, tx *sqlx.Tx, requests []Request, outcomes []Outcome[T]) (fresh []int, err error) {
	var names, callers, routes, keys pq.StringArray
	for _, r := range requests {
		names, callers, routes, keys = append(names, r.lockName()), append(callers, r.Caller.String()), append(routes, r.Route), append(keys, r.Key)
	}
	locked := slices.Repeat([]bool{true}, len(requests))
	earlier := make([]struct{ Fingerprint, Answer []byte }, len(requests))
	if cmp.Or(names...) != "" {
		// Two statements, so that the second sees what a racer committed before it let go.
		err = tx.SelectContext(ctx, &locked, `
				SELECT name = '' OR pg_try_advisory_xact_lock(hashtextextended(name, 0))
				FROM unnest($1::text[]) WITH ORDINALITY AS r (name, n) ORDER BY n`, names)
		if err != nil {
			return nil, err
		}
		err = tx.SelectContext(ctx, &earlier, `
				SELECT fingerprint, answer FROM unnest($1::uuid[], $2::text[], $3::text[]) WITH ORDINALITY AS r (caller, route, key, n)
				LEFT JOIN LATERAL (
					SELECT fingerprint, answer FROM idempotency_keys k
					WHERE (k.caller, k.route, k.key) = (r.caller, r.route, r.key) AND created_at > now() - `+lifetime+` LIMIT 1) found ON true
				ORDER BY n`, callers, routes, keys)
		if err != nil {
			return nil, err
		}
	}

	for i, r := range requests {
		switch {
		case !locked[i] || names[i] != "" && slices.Contains(names[:i], names[i]):
			outcomes[i].Err = ErrRacing
		case earlier[i].Answer == nil:
			fresh = append(fresh, i)
		case !bytes.Equal(earlier[i].Fingerprint, r.Fingerprint):
			outcomes[i].Err = fault.Invalid.New("idempotency_key_reused", "this Idempotency-Key was used for a different request: send a new key")
		default:
			outcomes[i].Err = json.Unmarshal(earlier[i].Answer, &outcomes[i].Answer)
		}
	}
	return fresh, nil
}

func store[T any](ctx context.Context, tx *sqlx.Tx, requests []Request, outcomes []Outcome[T], fresh []int) error {
	var callers, routes, keys, answers pq.StringArray
	var fingerprints pq.ByteaArray
	for _, place := range fresh {
		r := requests[place]
		if r.Key == "" {
			continue
		}
		answer, err := json.Marshal(outcomes[place].Answer)
		if err != nil {
			return err
		}
		callers, routes, keys = append(callers, r.Caller.String()), append(routes, r.Route), append(keys, r.Key)
		fingerprints, answers = append(fingerprints, r.Fingerprint), append(answers, string(answer))
	}
	if len(keys) == 0 {
		return nil
	}
	_, err := tx.ExecContext(ctx, `
		INSERT INTO idempotency_keys (caller, route, key, fingerprint, answer)
		SELECT * FROM unnest($1::uuid[], $2::text[], $3::text[], $4::bytea[], $5::json[])
		ON CONFLICT (caller, route, key) DO UPDATE SET fingerprint = excluded.fingerprint, answer = excluded.answer, created_at = now()`,
		callers, routes, keys, fingerprints, answers)
	return err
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
