package directory

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/volley/volley/internal/access"
)

func TestACrowdCausesOneLoadAndMissesAreRemembered(t *testing.T) {
	c := newCache[string, int]()
	var arriving, crowd sync.WaitGroup
	var loads atomic.Int32
	load := func(context.Context) (int, error) { loads.Add(1); arriving.Wait(); return 0, access.ErrUnknownKey }
	arriving.Add(50)
	for range 50 {
		crowd.Go(func() { arriving.Done(); _, _ = c.get(t.Context(), "key", load) })
	}
	crowd.Wait()
	if _, err := c.get(t.Context(), "key", load); loads.Load() != 1 || !errors.Is(err, access.ErrUnknownKey) {
		t.Errorf("%d loads, and then %v", loads.Load(), err)
	}
}

func TestNeitherAFailedNorAnOvertakenLoadIsKept(t *testing.T) {
	c := newCache[string, int]()
	_, _ = c.get(t.Context(), "key", func(context.Context) (int, error) { return 0, errors.New("no database") })
	stored := 1
	got, err := c.get(t.Context(), "key", func(context.Context) (int, error) {
		read := stored
		if read == 1 { // it changes before the load returns
			stored = 2
			c.drop([]string{"key"})
		}
		return read, nil
	})
	if got != 2 {
		t.Errorf("got %d, %v", got, err)
	}
}
