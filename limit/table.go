package limit

// table is a bounded set of cells. When it is full, a new key takes the cell of one
// that can be forgotten: neither blocked, nor owed to Redis, nor lately in use.
type table struct {
	cells map[string]*cell
	ring  []*cell
	hand  int
	size  int
	// overflow has one cell for each rule, shared by the keys that found no room.
	overflow map[string]*cell
}

// evictionTries bounds the search, so that a flood of new keys stays cheap.
const evictionTries = 16

// find returns the cell of key, or nil when there is no room for one.
func (t *table) find(key string, call uint64, now float64) *cell {
	c := t.cells[key]
	if c != nil {
		c.usedAgain = c.usedAgain || c.pinned != call
	} else if len(t.ring) < t.size {
		c = &cell{key: key}
		t.cells[key], t.ring = c, append(t.ring, c)
	} else if c = t.evict(call, now); c != nil {
		*c = cell{key: key, entries: c.entries[:0], listed: c.listed}
		t.cells[key] = c
	} else {
		return nil
	}
	c.pinned = call
	return c
}

func (t *table) evict(call uint64, now float64) *cell {
	var second *cell
	for range evictionTries {
		c := t.ring[t.hand]
		t.hand = (t.hand + 1) % len(t.ring)
		if c.pinned == call {
			continue
		}
		c.advance(c.share, now)
		if blocked := c.total > 0 && c.total+1 > c.share.capacity; blocked || c.owed > 0 {
			continue
		}
		if second = c; !c.usedAgain || c.total == 0 {
			break
		}
		c.usedAgain = false
	}
	if second != nil {
		delete(t.cells, second.key)
	}
	return second
}

func (t *table) overflowOf(rule string) *cell {
	if t.overflow[rule] == nil {
		t.overflow[rule] = &cell{}
	}
	return t.overflow[rule]
}
