package limit

import "sync"

// local is this node's memory of what it has admitted. It follows Redis's
// decisions, so that it can take over at any moment.
type local struct {
	nodes func(rule string) int
	clock func() float64

	mu    sync.Mutex
	table table
	calls uint64
	owing []*cell
}

func newLocal(size int, nodes func(string) int, clock func() float64) *local {
	return &local{nodes: nodes, clock: clock, table: table{size: size, cells: map[string]*cell{}, overflow: map[string]*cell{}}}
}

// mirror notes what Redis has admitted, as far as there is room.
func (l *local) mirror(calls []*call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.clock()
	for _, c := range calls {
		l.calls++
		c.atLocal = now
		for h, g := range c.gauges {
			var shared float64
			for item := range c.charged(0) {
				if amount, id := c.charge(item, h); h < len(c.Shared) {
					shared += amount
				} else {
					l.note(c.keys[c.key(item, h)], g, amount, id, now)
				}
			}
			if shared > 0 {
				l.note(c.keys[h], g, shared, 0, now)
			}
			if h < len(c.Shared) && c.rule(h).Shared {
				l.noteFleet(c.keys[h], g, c.fleet[h], now)
			}
		}
	}
}

func (l *local) note(key string, g gauge, amount float64, id uint64, now float64) {
	if cell := l.table.find(key, l.calls, now); cell != nil {
		cell.gauge, cell.share = g, g
		cell.advance(g, now)
		cell.add(g, amount, id, now)
	}
}

func (l *local) noteFleet(key string, g gauge, total, now float64) {
	if cell := l.table.find(key, l.calls, now); cell != nil {
		cell.gauge, cell.share, cell.fleet = g, g, entry{time: now, count: total}
	}
}

// decide stands in for Redis.
func (l *local) decide(c *call) {
	shares := make([]gauge, len(c.gauges))
	for h, g := range c.gauges {
		if shares[h] = g; c.rule(h).Shared {
			shares[h] = g.dividedAmong(max(l.nodes(c.rule(h).Name), 1))
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls++
	c.outcome = outcome{local: true, atLocal: l.clock()}
	find := func(k, h int) *cell {
		if cell := l.table.find(c.keys[k], l.calls, c.atLocal); cell != nil {
			cell.takeShareOfFleet(shares[h], shares[h].limit/c.gauges[h].limit)
			return cell
		}
		return l.table.overflowOf(c.rule(h).Name)
	}
	(&judge{call: c, shares: shares, now: c.atLocal, find: find, onCharge: l.owe}).decide()
}

func (l *local) owe(cell *cell, amount float64) {
	if cell.key == "" { // the overflow has no key in Redis
		return
	}
	if cell.owed += amount; !cell.listed {
		cell.listed, l.owing = true, append(l.owing, cell)
	}
}

// takeOwed hands over what still counts of the admissions that Redis has not heard of,
// for up to so many keys.
func (l *local) takeOwed(most int) (owed []amount, more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, count := l.clock(), min(most, len(l.owing))
	for _, cell := range l.owing[:count] {
		if cell.advance(cell.share, now); cell.owed > 0 {
			owed = append(owed, amount{key: cell.key, gauge: cell.gauge, amount: cell.owed})
		}
		cell.owed, cell.listed = 0, false
	}
	l.owing = l.owing[count:]
	return owed, len(l.owing) > 0
}

func (l *local) refund(chargedAt float64, amounts []amount) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.clock()
	for _, a := range amounts {
		if cell := l.table.cells[a.key]; cell != nil {
			cell.advance(cell.share, now)
			cell.refund(cell.share, a.amount, a.id, chargedAt, now)
		}
	}
}
