// Package directory looks keys and merchants up without troubling PostgreSQL. A
// Bloom filter turns away what was never issued, and a cache stands behind it.
package directory

import (
	"context"
	"errors"
	"sync"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/live"
	"github.com/volley/volley/internal/merchant"
)

// Directory is safe for concurrent use.
type Directory struct {
	db        *sqlx.DB
	known     *live.Copy[filter]
	keys      *cache[access.Hash, access.Caller]
	merchants *cache[uuid.UUID, merchant.Merchant]
}

// Open loads the filter, and follows changes until the hub is closed.
func Open(ctx context.Context, db *sqlx.DB, hub *live.Hub) (d *Directory, err error) {
	d = &Directory{db: db, keys: newCache[access.Hash, access.Caller](), merchants: newCache[uuid.UUID, merchant.Merchant]()}
	d.known, err = live.Follow(ctx, hub, live.Accounts, d.load)
	return d, err
}

// Sync makes this node's own change take hold before it is answered.
func (d *Directory) Sync(ctx context.Context) error { return d.known.Sync(ctx) }

func (d *Directory) load(ctx context.Context, db *sqlx.DB, known *filter, after int64) (*filter, error) {
	hashes, keysErr := access.ChangedSince(ctx, db, after)
	ids, merchantsErr := merchant.ChangedSince(ctx, db, after)
	if err := errors.Join(keysErr, merchantsErr); err != nil {
		return nil, err
	}
	if known == nil { // with room to grow until the next reload
		known = &filter{bloom: bloom.NewWithEstimates(uint(2*(len(hashes)+len(ids))+cacheSize), 0.0001)}
	}
	known.mu.Lock()
	for _, hash := range hashes {
		known.bloom.Add(hash[:])
	}
	for _, id := range ids {
		known.bloom.Add(id[:])
	}
	known.mu.Unlock()
	d.keys.drop(hashes)
	d.merchants.drop(ids)
	return known, nil
}

type filter struct {
	mu    sync.RWMutex
	bloom *bloom.BloomFilter
}

func (f *filter) mayHold(name []byte) bool {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return f.bloom.Test(name)
}

// mayExist looks again before it says no, since another node may have made it this instant.
func (d *Directory) mayExist(name []byte) bool {
	return d.known.Get().mayHold(name) || d.known.Fresh().mayHold(name)
}

// Authenticate returns who has a key, or [access.ErrUnknownKey].
func (d *Directory) Authenticate(ctx context.Context, hash access.Hash) (access.Caller, error) {
	if !d.mayExist(hash[:]) {
		return access.Caller{}, access.ErrUnknownKey
	}
	return d.keys.get(ctx, hash, func(ctx context.Context) (access.Caller, error) { return access.Authenticate(ctx, d.db, hash) })
}

// Merchant returns the merchant with an id.
func (d *Directory) Merchant(ctx context.Context, id uuid.UUID) (merchant.Merchant, error) {
	if !d.mayExist(id[:]) {
		return merchant.Merchant{}, fault.Missing("merchant")
	}
	return d.merchants.get(ctx, id, func(ctx context.Context) (merchant.Merchant, error) { return merchant.Get(ctx, d.db, id) })
}
