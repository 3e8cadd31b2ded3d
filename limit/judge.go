package limit

import "math"

// unsureWait is the wait when only the want of Redis stands in the way, in microseconds.
const unsureWait = 1e6

// judge decides a call on cells: those of local memory, or a copy of Redis's.
type judge struct {
	*call
	// shares are what this decision has of each limit.
	shares []gauge
	now    float64
	// find returns the cell for a place in keys and its limit. An overflow's has no key.
	find func(k, h int) *cell
	// onCharge may be nil.
	onCharge func(*cell, float64)

	cells []*cell // of the item in hand
}

func (j *judge) decide() {
	j.cells = make([]*cell, len(j.shares))
	for j.decided < len(j.Items) && j.decideNext() {
		j.decided++
	}
	left := func(h int) float64 { return j.shares[h].capacity - j.cells[h].total }
	if j.wait == 0 {
		j.findTightest(left)
	} else {
		j.remaining = int64(math.Floor(left(j.hit)))
	}
}

// decideNext returns false when the next item has to wait.
func (j *judge) decideNext() bool {
	item, own, isRepeat := j.decided, -1, false
	full, fullWait := 0, 0.0
	for h, g := range j.shares {
		cell := j.find(j.key(item, h), h)
		j.cells[h], cell.gauge, cell.share = cell, j.gauges[h], g
		cell.advance(g, j.now)

		amount, id := j.charge(item, h)
		switch wait, overflowed := cell.waitForRoom(g, amount, j.now), cell.key == ""; {
		case !overflowed && cell.holds(id):
			isRepeat = true
		case wait == 0:
		case h >= len(j.Shared) && (!overflowed || amount > j.gauges[h].capacity):
			if own < 0 {
				own = h - len(j.Shared)
			}
		default:
			// Others' hits in the overflow, and a share that is too small, end with Redis's return.
			if amount <= j.gauges[h].capacity && (overflowed || math.IsInf(wait, 1)) {
				wait = min(wait, unsureWait)
			}
			if wait > fullWait {
				full, fullWait = h, wait
			}
		}
	}

	switch {
	case isRepeat:
		j.uncharged = append(j.uncharged, Refusal{item, repeated})
	case own >= 0:
		j.uncharged = append(j.uncharged, Refusal{item, own})
	case fullWait > 0:
		if j.hit, j.wait = full, fullWait; math.IsInf(fullWait, 1) {
			j.wait = never
		}
		return false
	default:
		j.admit(item)
	}
	return true
}

func (j *judge) admit(item int) {
	for h, cell := range j.cells {
		amount, id := j.charge(item, h)
		j.delay = max(j.delay, j.shares[h].delay(cell.total))
		if cell.add(j.shares[h], amount, id, j.now); j.onCharge != nil {
			j.onCharge(cell, amount)
		}
	}
}

// findTightest notes the shared limit that has the least left.
func (c *call) findTightest(left func(h int) float64) {
	c.hit = 0
	for h := range c.Shared {
		if h == 0 || left(h) < left(c.hit) {
			c.hit, c.remaining = h, int64(math.Floor(left(h)))
		}
	}
}
