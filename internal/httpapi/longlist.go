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
