package httpapi

import (
	"context"

	"github.com/volley/volley/internal/batch"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
)

// These make the handlers for things that belong to the calling merchant, and go by an id.

func readOwn[Out any](s *server, thing string, read func(context.Context, sqlx.QueryerContext, uuid.UUID, uuid.UUID) (Out, error)) func(context.Context, *ByID) (Out, error) {
	return func(ctx context.Context, input *ByID) (out Out, err error) {
		id, err := input.uuid(thing)
		if err != nil {
			return out, err
		}
		return read(ctx, s.DB, caller(ctx).ID(), id)
	}
}

// readInScope is for what an operator may read too.
func readInScope[Out any](s *server, thing string, read func(context.Context, sqlx.QueryerContext, batch.Scope, uuid.UUID) (Out, error)) func(context.Context, *ByID) (Out, error) {
	return readOwn(s, thing, func(ctx context.Context, db sqlx.QueryerContext, _, id uuid.UUID) (Out, error) {
		return read(ctx, db, scope(ctx), id)
	})
}

func changeOwn[Out any](s *server, thing string, change func(context.Context, *sqlx.Tx, uuid.UUID, uuid.UUID) (Out, error)) func(context.Context, *ByID) (Out, error) {
	return readOwn(s, thing, func(ctx context.Context, _ sqlx.QueryerContext, merchantID, id uuid.UUID) (Out, error) {
		return inTx(ctx, s.DB, func(tx *sqlx.Tx) (Out, error) { return change(ctx, tx, merchantID, id) })
	})
}

func newestFirst[T any](
	s *server, fetch func(context.Context, sqlx.QueryerContext, uuid.UUID, uuid.UUID, int) ([]T, error), idOf func(T) uuid.UUID,
) func(context.Context, *Paging) (Page[T], error) {
	return func(ctx context.Context, paging *Paging) (Page[T], error) {
		return pageOf(*paging, uuid.Max, uuid.Parse, func(item T) string { return idOf(item).String() },
			func(before uuid.UUID, limit int) ([]T, error) {
				return fetch(ctx, s.DB, caller(ctx).ID(), before, limit)
			})
	}
}

// update is a request that changes one thing.
type update[Body any] struct {
	ByID
	Body Body
}
