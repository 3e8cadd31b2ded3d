package httpapi

import (
	"context"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/audience"
	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/internal/postgres"
)

// Only a few long lists are worked on at once, which bounds the memory and the
// connections that they take. A short one never waits.
const (
	concurrentLongLists = 2
	longListBytes       = 1 << 20
	longListRows        = 20_000
)

// awaitRoom returns when a list may be worked on.
func (s *server) awaitRoom(ctx context.Context, bytes int64, rows int) (leave func(), err error) {
	if bytes < longListBytes && rows < longListRows {
		return func() {}, nil
	}
	select {
	case s.longLists <- struct{}{}:
		return func() { <-s.longLists }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// withUpload receives a call's list, and runs work when there is room for it.
func withUpload[Out any](ctx context.Context, s *server, shape shape, work func(*upload) (Out, error)) (out Out, err error) {
	u, err := receive(visitOf(ctx).call, shape)
	if err != nil {
		return out, err
	}
	defer u.close()
	contacts := 0
	if u.fields["audience"] != "" {
		if contacts, err = audience.CountUpTo(ctx, s.DB, caller(ctx).ID(), longListRows); err != nil {
			return out, err
		}
	}
	leave, err := s.awaitRoom(ctx, list.Size(u.list), contacts)
	if err != nil {
		return out, err
	}
	defer leave()
	return work(u)
}

// storeUpload runs work in the transaction that stores its answer.
func storeUpload[Out any](ctx context.Context, s *server, input *Idempotent, route string, u *upload, work func(tx *sqlx.Tx, fingerprint []byte) (Out, error)) (out Out, err error) {
	fingerprint, err := u.fingerprint()
	if err != nil {
		return out, err
	}
	once := input.request(ctx, route, fingerprint)
	once.OneAtATime = true
	return idempotency.Do(ctx, s.DB, once, func(tx *sqlx.Tx) (Out, error) {
		if u.isFile {
			if err := postgres.AllowIdling(ctx, tx); err != nil {
				return out, err
			}
		}
		return work(tx, fingerprint)
	})
}

// Import is what an import of bans or opt-outs did.
type Import struct {
	list.Tally
	Added int `json:"added" doc:"Those that are new, and bans that were lengthened"`
}

// importInSteps reads a list twice: a fault in it must store nothing, and yet it is stored
// in steps, so that a single change never waits behind a million. To repeat it is harmless.
func importInSteps[T any](rows func() list.Rows, read func(typed string) (T, error), store func([]T) (added int, err error)) (result Import, err error) {
	if err := new(list.Tally).Read(rows(), func(list.Row) error { return nil }); err != nil {
		return result, err
	}
	const step = 10_000
	var values []T
	flush := func() error {
		added, err := store(values)
		result.Added, values = result.Added+added, values[:0]
		return err
	}
	err = result.Read(rows(), func(row list.Row) error {
		value, err := read(row.Phone)
		if err != nil {
			return err
		} else if values = append(values, value); len(values) < step {
			return nil
		}
		return flush()
	})
	if err == nil {
		err = flush()
	}
	return result, err
}
