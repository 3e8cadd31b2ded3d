// Package gather serves calls that come at the same moment as one group.
package gather

import (
	"context"
	"sync"
	"time"
)

// Groups forms a group from the calls of one kind that came while the last was served. So a lone call waits for nothing.
type Groups[Kind comparable, In, Out any] struct {
	Most int
	// Spacing is the least time from one group to the next of its kind. It makes groups larger.
	Spacing time.Duration
	// Serve returns an answer for each input. Only its own timeouts bound it.
	Serve func(context.Context, Kind, []In) []Out
	// Enter, if set, comes before a group is formed, so that all who wait meanwhile are in it.
	// Its error goes to each of them through Refuse.
	Enter  func(Kind) (ctx context.Context, leave func(), err error)
	Refuse func(error) Out

	mu sync.Mutex
	// waiting has an entry for each kind that is being served.
	waiting map[Kind][]arrival[In, Out]
}

type arrival[In, Out any] struct {
	input In
	done  chan Out
}

// Join returns a channel that gets the call's answer.
func (g *Groups[Kind, In, Out]) Join(kind Kind, input In) <-chan Out {
	a := arrival[In, Out]{input, make(chan Out, 1)}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiting == nil {
		g.waiting = map[Kind][]arrival[In, Out]{}
	}
	others, busy := g.waiting[kind]
	if g.waiting[kind] = append(others, a); !busy {
		go g.work(kind)
	}
	return a.done
}

// longestStay is how long one entry goes on serving new groups.
const longestStay = 50 * time.Millisecond

func (g *Groups[Kind, In, Out]) work(kind Kind) {
	for more := true; more; {
		ctx, leave, err := context.Background(), func() {}, error(nil)
		if g.Enter != nil {
			ctx, leave, err = g.Enter(kind)
		}
		if err != nil {
			for _, a := range g.take(kind) {
				a.done <- g.Refuse(err)
			}
			more = g.hasMore(kind)
			continue
		}
		for entered := time.Now(); more && time.Since(entered) < longestStay; more = g.hasMore(kind) {
			g.serve(ctx, kind, g.take(kind))
		}
		leave()
	}
}

func (g *Groups[Kind, In, Out]) serve(ctx context.Context, kind Kind, group []arrival[In, Out]) {
	began, inputs := time.Now(), make([]In, len(group))
	for i, a := range group {
		inputs[i] = a.input
	}
	for i, answer := range g.Serve(ctx, kind, inputs) {
		group[i].done <- answer
	}
	if len(group) < g.Most {
		time.Sleep(g.Spacing - time.Since(began))
	}
}

func (g *Groups[Kind, In, Out]) take(kind Kind) []arrival[In, Out] {
	g.mu.Lock()
	defer g.mu.Unlock()
	waiting := g.waiting[kind]
	count := min(len(waiting), g.Most)
	g.waiting[kind] = waiting[count:]
	return waiting[:count]
}

// hasMore ends a kind's entry unless somebody waits.
func (g *Groups[Kind, In, Out]) hasMore(kind Kind) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.waiting[kind]) > 0 {
		return true
	}
	delete(g.waiting, kind)
	return false
}
