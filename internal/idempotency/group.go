package idempotency

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/fault"
)

// ErrReused refuses another request under a key that is taken.
var ErrReused = fault.Invalid.New("idempotency_key_reused", "this Idempotency-Key was used for a different request: send a new key")

// group is requests that are dealt with together.
type group[T any] struct {
	requests []Request
	outcomes []Outcome[T]
}

// lockName is the same for requests that have to take turns. It is zero for one that need not.
type lockName struct {
	caller                  uuid.UUID
	route, key, fingerprint string
}

func (r Request) lockName() lockName {
	if r.Key != "" {
		return lockName{caller: r.Caller, route: r.Route, key: r.Key}
	} else if r.OneAtATime {
		return lockName{caller: r.Caller, route: r.Route, fingerprint: string(r.Fingerprint)}
	}
	return lockName{}
}

// newGroup turns away a request whose twin stands before it.
func newGroup[T any](requests []Request) group[T] {
	g, seen := group[T]{requests, make([]Outcome[T], len(requests))}, make(map[lockName]bool, len(requests))
	for i, r := range requests {
		name := r.lockName()
		if seen[name] {
			g.outcomes[i].Err = ErrRacing
		}
		seen[name] = name != lockName{}
	}
	return g
}

func (g group[T]) end(err error) []Outcome[T] {
	for i := range g.outcomes {
		g.outcomes[i].Err = cmp.Or(g.outcomes[i].Err, err)
	}
	return g.outcomes
}

// lock turns away the requests whose twins are in another transaction.
func (g group[T]) lock(ctx context.Context, tx *sqlx.Tx) error {
	names := make(pq.StringArray, len(g.requests))
	for i, r := range g.requests {
		if name := r.lockName(); name != (lockName{}) {
			names[i] = fmt.Sprintf("%s %s %x %s", name.caller, name.route, name.fingerprint, name.key)
		}
	}
	if cmp.Or(names...) == "" {
		return nil
	}
	var racing []int
	err := tx.SelectContext(ctx, &racing, `
		SELECT n - 1 FROM unnest($1::text[]) WITH ORDINALITY AS r (name, n)
		WHERE CASE WHEN name <> '' THEN NOT pg_try_advisory_xact_lock(hashtextextended(name, 0)) END`, names)
	for _, place := range racing {
		g.outcomes[place].Err = ErrRacing
	}
	return err
}

// keys are the columns that name some requests.
type keys struct{ callers, routes, keys pq.StringArray }

func (k *keys) add(r Request) {
	k.callers, k.routes, k.keys = append(k.callers, r.Caller.String()), append(k.routes, r.Route), append(k.keys, r.Key)
}

// sortOut gives the repeats their first answers, and returns the places of the new requests.
func (g group[T]) sortOut(ctx context.Context, db sqlx.QueryerContext) (fresh []int, err error) {
	var asked keys
	for i, r := range g.requests {
		if asked.add(r); g.outcomes[i].Err == nil {
			fresh = append(fresh, i)
		}
	}
	if cmp.Or(asked.keys...) == "" {
		return fresh, nil
	}
	var earlier []struct {
		Place               int
		Fingerprint, Answer []byte
	}
	err = sqlx.SelectContext(ctx, db, &earlier, `
		SELECT n - 1 AS place, fingerprint, answer FROM unnest($1::uuid[], $2::text[], $3::text[]) WITH ORDINALITY AS r (caller, route, key, n),
		LATERAL (SELECT fingerprint, answer FROM idempotency_keys k WHERE (k.caller, k.route, k.key) = (r.caller, r.route, r.key) LIMIT 1) found`,
		asked.callers, asked.routes, asked.keys)
	for _, e := range earlier {
		outcome := &g.outcomes[e.Place]
		if outcome.Err = ErrReused; bytes.Equal(e.Fingerprint, g.requests[e.Place].Fingerprint) {
			outcome.Err = json.Unmarshal(e.Answer, &outcome.Answer)
		}
		fresh = slices.DeleteFunc(fresh, func(place int) bool { return place == e.Place })
	}
	return fresh, err
}

// store keeps the answers of some requests, in one statement with a write if there is one.
func (g group[T]) store(ctx context.Context, db sqlx.ExecerContext, places []int, write Write) (err error) {
	var stored keys
	var answers pq.StringArray
	var fingerprints pq.ByteaArray
	for _, place := range places {
		if r := g.requests[place]; r.Key != "" {
			answer, err := json.Marshal(g.outcomes[place].Answer)
			if err != nil {
				return err
			}
			stored.add(r)
			fingerprints, answers = append(fingerprints, r.Fingerprint), append(answers, string(answer))
		}
	}
	if answers != nil || write.SQL != "" {
		_, err = db.ExecContext(ctx, `
			WITH stored AS (
				INSERT INTO idempotency_keys (caller, route, key, fingerprint, answer)
				SELECT * FROM unnest($1::uuid[], $2::text[], $3::text[], $4::bytea[], $5::json[]))
			SELECT `+write.SQL, append([]any{stored.callers, stored.routes, stored.keys, fingerprints, answers}, write.Args...)...)
	}
	for _, place := range places {
		g.outcomes[place].Created = err == nil
	}
	return err
}
