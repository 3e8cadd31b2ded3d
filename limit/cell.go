package limit

import (
	"math"
	"slices"
)

type entry struct {
	time, count float64
	id          uint64
}

// cell is one key's counts in local memory, or a copy of those in Redis.
// lua/state.lua describes the entries.
type cell struct {
	key     string
	total   float64
	entries []entry
	// gauge is the whole rule as it was last used, and share what this node had of it.
	gauge, share gauge
	// fleet is what all nodes together had used of a shared limit, when Redis last told.
	fleet entry
	// owed is what was admitted here and is not yet in Redis; listed, that takeOwed will come by.
	owed   float64
	listed bool
	// usedAgain gives the cell a second chance before it is evicted.
	usedAgain bool
	// pinned is the number of the call that has it in hand.
	pinned uint64
}

// advance drops what no longer counts.
func (c *cell) advance(g gauge, now float64) {
	if len(c.entries) == 0 {
		return
	}
	switch g.algorithm {
	case SlidingWindow:
		for len(c.entries) > 0 && c.entries[0].time+g.window <= now {
			c.total, c.entries = c.total-c.entries[0].count, c.entries[1:]
		}
	case FixedWindow:
		if c.entries[0].time+g.window <= now {
			c.total = 0
		}
	default:
		now = max(now, c.entries[len(c.entries)-1].time)
		c.total -= (now - c.entries[len(c.entries)-1].time) * g.limit / g.window
		c.entries = append(c.entries[:0], entry{time: now, count: c.total})
	}
	if len(c.entries) == 0 || c.total <= 0 && (g.algorithm != FixedWindow || c.entries[0].time+g.window <= now) {
		c.total, c.entries = 0, c.entries[:0]
	}
	c.owed = min(c.owed, c.total)
}

// takeShareOfFleet counts at least this node's fraction of what the fleet had used, so
// that the nodes divide what was left of a limit, and not the whole of it again.
func (c *cell) takeShareOfFleet(g gauge, fraction float64) {
	if c.fleet.count == 0 {
		return
	}
	c.advance(g, c.fleet.time)
	if missing := c.fleet.count*fraction - c.total; missing > 0 {
		c.add(g, missing, 0, c.fleet.time)
	}
	c.fleet = entry{}
}

func (c *cell) holds(id uint64) bool {
	return id != 0 && slices.ContainsFunc(c.entries, func(e entry) bool { return e.id == id })
}

// waitForRoom returns 0 when amount fits now, and infinity when it never will.
func (c *cell) waitForRoom(g gauge, amount, now float64) float64 {
	amount = g.needs(amount)
	excess := c.total + amount - g.capacity
	switch {
	case excess <= 0:
		return 0
	case amount > g.capacity:
		return math.Inf(1)
	case !g.algorithm.IsWindow():
		return math.Ceil(excess*g.window/g.limit) + 1
	}
	for _, e := range c.entries {
		if excess -= e.count; excess <= 0 || g.algorithm == FixedWindow {
			return e.time + g.window - now
		}
	}
	return g.window
}

func (c *cell) add(g gauge, amount float64, id uint64, now float64) {
	c.total += amount
	last := len(c.entries) - 1
	if g.algorithm != SlidingWindow {
		if g.algorithm == FixedWindow && last >= 0 {
			now = c.entries[0].time
		}
		c.entries = append(c.entries[:0], entry{time: now, count: c.total})
		return
	}
	if id == 0 && last >= 0 && c.entries[last].id == 0 && c.entries[last].time >= now-math.Mod(now, g.grain()) {
		c.entries[last] = entry{time: now, count: c.entries[last].count + amount}
		return
	}
	c.entries = append(c.entries, entry{now, amount, id})
}

func (c *cell) refund(g gauge, amount float64, id uint64, chargedAt, now float64) {
	var back float64
	switch {
	case len(c.entries) == 0:
	case g.algorithm == SlidingWindow && chargedAt+g.window > now:
		if i := slices.IndexFunc(c.entries, func(e entry) bool { return e.time >= chargedAt && e.id == id && e.count > 0 }); i >= 0 {
			back = min(amount, c.entries[i].count)
			c.entries[i] = entry{time: c.entries[i].time, count: c.entries[i].count - back}
		}
	case g.algorithm == FixedWindow && c.entries[0].time <= chargedAt:
		back = min(amount, c.total)
	case g.algorithm == TokenBucket:
		back = max(min(amount-(now-chargedAt)*g.limit/g.window, c.total), 0)
	}
	c.total, c.owed = c.total-back, max(c.owed-back, 0)
}
