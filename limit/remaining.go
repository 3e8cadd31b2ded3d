package limit

import (
	"context"
	"math"
	"slices"
	"time"
)

// Remaining returns what each value of a rule could be charged after some time, if nothing else
// came first. It charges nothing. Without Redis it goes by what this node has admitted.
func (l *Limiter) Remaining(ctx context.Context, rule Rule, after time.Duration, values ...string) ([]int64, error) {
	if err := rule.Validate(); err != nil {
		return nil, err
	}
	g, remaining := rule.gauge(), make([]int64, 0, len(values))
	if g.algorithm == LeakyBucket { // the hit that goes at once needs no room
		g.capacity++
	}
	for chunk := range slices.Chunk(values, MaxItems) {
		keys := make([]string, len(chunk))
		for i, value := range chunk {
			keys[i] = l.prefix + rule.Name + ":" + value
		}
		cells, now := l.peek(ctx, keys)
		for _, c := range cells {
			c.advance(g, now+float64(after.Microseconds()))
			remaining = append(remaining, int64(max(math.Floor(g.capacity-c.total), 0)))
		}
	}
	return remaining, ctx.Err()
}

// peek returns copies of the keys' cells, and the time by their clock.
func (l *Limiter) peek(ctx context.Context, keys []string) (cells []cell, now float64) {
	cells = make([]cell, len(keys))
	if !l.Local() {
		ctx, cancel := context.WithTimeout(ctx, l.config.Timeout)
		defer cancel()
		if now, reply, err := l.remote.run(ctx, l.remote.scripts.peek, keys, &input{}); err == nil {
			all, _ := reply[0].([]any)
			for i, value := range all {
				if stored, found := value.(string); found {
					cells[i] = *readCell(keys[i], stored)
				}
			}
			return cells, now
		}
	}
	l.local.mu.Lock()
	defer l.local.mu.Unlock()
	for i, key := range keys {
		if c := l.local.table.cells[key]; c != nil {
			cells[i] = cell{total: c.total, entries: slices.Clone(c.entries)}
		}
	}
	return cells, l.local.clock()
}
