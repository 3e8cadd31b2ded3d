package dispatch

import (
	"context"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/batch"
)

// The two gates that belong to no batch or merchant.
var bulkGate, headGate = uuid.Nil, uuid.Max

// entrance is the way to the head of a line: a row of gates, each for one turn at a time, first
// come, first served. A bulk turn passes its batch's, its merchant's and the lane's. So merchants
// alternate however many turns each has, a merchant's batches alternate, and an urgent turn has
// at most one bulk turn before it.
type entrance struct {
	mu    sync.Mutex
	gates map[uuid.UUID]*gate
}

type gate struct {
	taken chan struct{}
	// users counts those who hold it or are on their way to it.
	users int
}

// enter waits for the head of the line.
func (e *entrance) enter(ctx context.Context, h *batch.Header) (leave func(), err error) {
	names := []uuid.UUID{h.ID, h.MerchantID, bulkGate, headGate}
	if h.Urgent() {
		names = names[len(names)-1:]
	}
	gates, passed := e.use(names), 0
	leave = func() {
		for _, g := range slices.Backward(gates[:passed]) {
			<-g.taken
		}
		e.drop(names)
	}
	for _, g := range gates {
		select {
		case g.taken <- struct{}{}:
			passed++
		case <-ctx.Done():
			leave()
			return nil, ctx.Err()
		}
	}
	return leave, nil
}

func (e *entrance) use(names []uuid.UUID) []*gate {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.gates == nil {
		e.gates = map[uuid.UUID]*gate{}
	}
	gates := make([]*gate, len(names))
	for i, name := range names {
		if e.gates[name] == nil {
			e.gates[name] = &gate{taken: make(chan struct{}, 1)}
		}
		gates[i] = e.gates[name]
		gates[i].users++
	}
	return gates
}

func (e *entrance) drop(names []uuid.UUID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, name := range names {
		if e.gates[name].users--; e.gates[name].users == 0 {
			delete(e.gates, name)
		}
	}
}
