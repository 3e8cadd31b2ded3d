package httpapi

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/pause"
)

// gatherer serves calls of one kind that come at the same moment in one transaction. A lone
// call waits for nothing: a group is what came while the last was served.
type gatherer[Kind comparable, In, Out any] struct {
	most int
	// enter, if set, comes before a group is formed, so that all who wait meanwhile are in it. Its error is theirs.
	enter func(Kind) (ctx context.Context, leave func(), err error)
	serve func(context.Context, Kind, []In, []idempotency.Request) []idempotency.Outcome[Out]

	mu sync.Mutex
	// waiting has an entry for each kind that is being served.
	waiting map[Kind][]*arrival[In, Out]
}

type arrival[In, Out any] struct {
	input   In
	request idempotency.Request
	done    chan idempotency.Outcome[Out]
}

// join returns when the call's group has been dealt with, whatever becomes of ctx. That only ends the wait for a racing twin.
func (g *gatherer[Kind, In, Out]) join(ctx context.Context, kind Kind, input In, request idempotency.Request) idempotency.Outcome[Out] {
	a := &arrival[In, Out]{input, request, make(chan idempotency.Outcome[Out], 1)}
	for {
		g.mu.Lock()
		if g.waiting == nil {
			g.waiting = map[Kind][]*arrival[In, Out]{}
		}
		others, busy := g.waiting[kind]
		g.waiting[kind] = append(others, a)
		g.mu.Unlock()
		if !busy {
			go g.work(kind)
		}
		if outcome := <-a.done; !errors.Is(outcome.Err, idempotency.ErrRacing) || pause.For(ctx, 5*time.Millisecond) != nil {
			return outcome
		}
	}
}

// longestStay is how long one entry goes on serving new groups.
const longestStay = 50 * time.Millisecond

func (g *gatherer[Kind, In, Out]) work(kind Kind) {
	for more := true; more; {
		ctx, leave, err := context.Background(), func() {}, error(nil) // the database's own timeouts bound it
		if g.enter != nil {
			ctx, leave, err = g.enter(kind)
		}
		if err != nil {
			for _, a := range g.take(kind) {
				a.done <- idempotency.Outcome[Out]{Err: err}
			}
			more = g.hasMore(kind)
			continue
		}
		for entered := time.Now(); more && time.Since(entered) < longestStay; more = g.hasMore(kind) {
			g.serveGroup(ctx, kind, g.take(kind))
		}
		leave()
	}
}

func (g *gatherer[Kind, In, Out]) serveGroup(ctx context.Context, kind Kind, group []*arrival[In, Out]) {
	inputs, requests := make([]In, len(group)), make([]idempotency.Request, len(group))
	for i, a := range group {
		inputs[i], requests[i] = a.input, a.request
	}
	for i, outcome := range g.serve(ctx, kind, inputs, requests) {
		group[i].done <- outcome
	}
}

func (g *gatherer[Kind, In, Out]) take(kind Kind) []*arrival[In, Out] {
	g.mu.Lock()
	defer g.mu.Unlock()
	waiting := g.waiting[kind]
	count := min(len(waiting), g.most)
	g.waiting[kind] = waiting[count:]
	return waiting[:count]
}

// hasMore ends a kind's entry unless somebody waits.
func (g *gatherer[Kind, In, Out]) hasMore(kind Kind) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting[kind]) > 0 {
		return true
	}
	delete(g.waiting, kind)
	return false
}
