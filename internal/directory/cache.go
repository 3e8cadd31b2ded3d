package directory

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/fault"
)

const (
	cacheSize = 100_000
	// cacheLife is only a backstop: changes drop their entries at once.
	cacheLife = 5 * time.Minute
)

// answer is a value, or the error that says there is none: misses are remembered too.
type answer[V any] struct {
	value   V
	missing error
}

type cache[K comparable, V any] struct {
	entries *otter.Cache[K, answer[V]]
}

func newCache[K comparable, V any]() *cache[K, V] {
	return &cache[K, V]{entries: otter.Must(&otter.Options[K, answer[V]]{
		MaximumSize:      cacheSize,
		ExpiryCalculator: otter.ExpiryWritingFunc(func(otter.Entry[K, answer[V]]) time.Duration { return cacheLife + rand.N(cacheLife/2) }),
		Logger:           &otter.NoopLogger{}, // the caller reports a failed load
	})}
}

// get runs one load for all who ask for a key at once.
func (c *cache[K, V]) get(ctx context.Context, key K, load func(context.Context) (V, error)) (V, error) {
	got, err := c.entries.Get(context.WithoutCancel(ctx), key, otter.LoaderFunc[K, answer[V]](func(ctx context.Context, _ K) (answer[V], error) {
		value, err := load(ctx)
		if errors.Is(err, access.ErrUnknownKey) || errors.As(err, new(*fault.Error)) {
			return answer[V]{missing: err}, nil
		}
		return answer[V]{value: value}, err
	}))
	if err == nil {
		err = got.missing
	}
	return got.value, err
}

// drop also discards a load that is under way, which may have read the old value.
func (c *cache[K, V]) drop(keys []K) {
	for _, key := range keys {
		c.entries.Invalidate(key)
	}
}
