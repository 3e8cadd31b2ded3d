package httpapi

import (
	"context"
	"crypto/sha256"
	"encoding/json"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/postgres"
)

// Idempotent is the part of a request that every creating call takes.
type Idempotent struct {
	Key string `header:"Idempotency-Key" maxLength:"255" pattern:"^[ -~]*$" patternDescription:"printable ASCII" doc:"A repeat with the same key, within 7 days, gets the first answer"`
}

func (i Idempotent) request(ctx context.Context, route string, fingerprint []byte) idempotency.Request {
	return idempotency.Request{Caller: caller(ctx).ID(), Route: route, Key: i.Key, Fingerprint: fingerprint}
}

// creation is a creating call with a small JSON body.
type creation[Body any] struct {
	Idempotent
	Body Body
}

func (c *creation[Body]) requestTo(ctx context.Context, route string) (idempotency.Request, error) {
	body, err := json.Marshal(c.Body)
	fingerprint := sha256.Sum256(body)
	return c.request(ctx, route, fingerprint[:]), err
}

func create[Body, Out any](ctx context.Context, db *sqlx.DB, route string, input *creation[Body], work func(*sqlx.Tx) (Out, error)) (out Out, err error) {
	request, err := input.requestTo(ctx, route)
	if err != nil {
		return out, err
	}
	return idempotency.Do(ctx, db, request, work)
}

func inTx[Out any](ctx context.Context, db *sqlx.DB, work func(*sqlx.Tx) (Out, error)) (out Out, err error) {
	err = postgres.InTx(ctx, db, func(tx *sqlx.Tx) (err error) {
		out, err = work(tx)
		return err
	})
	return out, err
}
