package limit

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"
)

const (
	// mostRounds bounds a trip that other nodes keep beating to the last of a limit.
	mostRounds = 8
	// contendedWait is the wait after that, in microseconds.
	contendedWait = 1000
)

var errLate = errors.New("the script ran after its deadline")

// trip decides calls on Redis. It first asks to charge all that they want, summed
// up by key, which is all that it takes while no limit is near. If something does
// not fit, Redis charges nothing and answers with its counts; the calls are decided
// on those, and it asks again for what they were granted. So Redis only ever
// checks and adds, atomically, and the deciding is written once.
type trip struct {
	calls []*call
	keys  []string
	// long counts the first keys, which are long sliding windows.
	long    int
	demands []demand
}

// demand is what a trip asks of one key.
type demand struct {
	gauge  *gauge
	amount float64
	// most is what the key may hold already, for all of amount to be right.
	most float64
	ids  []byte
}

func newTrip(calls []*call) *trip {
	count := 0
	for _, c := range calls {
		count += len(c.keys)
	}
	t := &trip{calls: calls, keys: make([]string, 0, count), demands: make([]demand, 0, count)}
	all := make([]int, count)
	var places map[string]int // the keys of one item are known to differ
	if len(calls) > 1 || len(calls[0].Items) > 1 {
		places = make(map[string]int, count)
	}
	for _, c := range calls {
		c.places, all = all[:len(c.keys)], all[len(c.keys):]
		c.outcome = outcome{decided: len(c.Items)}
	}
	for _, long := range [...]bool{true, false} {
		t.long = len(t.keys)
		for _, c := range calls {
			for k, key := range c.keys {
				h := c.limitOf(k)
				if long != (h < len(c.Shared) && c.gauges[h].isLong()) {
					continue
				}
				place, known := places[key]
				if !known {
					if place = len(t.keys); places != nil {
						places[key] = place
					}
					t.keys, t.demands = append(t.keys, key), append(t.demands, demand{gauge: &c.gauges[h]})
				}
				c.places[k] = place
			}
		}
	}
	return t
}

func (r *remote) decide(timeout time.Duration, calls []*call) error {
	ctx, timeout := r.bounded(timeout)
	deadline := r.clock() + float64(timeout.Microseconds())
	t := newTrip(calls)
	for round := 1; ; round++ {
		in := input{values: make([]byte, 0, 32*len(t.keys))}
		if ahead := r.ahead.Load(); ahead != 0 {
			in.add(deadline + float64(ahead))
		} else {
			in.add(0)
		}
		if !t.ask(&in) {
			return nil
		} else if round > mostRounds {
			t.giveWay()
			return nil
		}
		now, reply, err := r.run(ctx, r.scripts.charge, t.keys, &in)
		switch {
		case err != nil:
			return err
		case len(reply) > 0 && reply[0] == "late":
			// We are still waiting, so the first time it is Redis's clock that has jumped.
			if round > 1 {
				return errLate
			}
		case len(reply) > 0 && reply[0] == "full":
			stored, _ := reply[1].([]any)
			t.decideOn(now, stored)
		default:
			t.settle(now, reply)
			return nil
		}
	}
}

// ask sums up what the calls' outcomes charge, and reports whether that is anything.
func (t *trip) ask(in *input) (anything bool) {
	for place := range t.demands {
		t.demands[place] = demand{gauge: t.demands[place].gauge, most: math.MaxFloat64}
	}
	for _, c := range t.calls {
		for item := range c.charged(0) {
			anything = true
			for h := range c.gauges {
				amount, id := c.charge(item, h)
				t.demands[c.places[c.key(item, h)]].add(&c.gauges[h], amount, id)
			}
		}
	}
	in.add(float64(t.long))
	for _, d := range t.demands {
		in.add(in.rule(*d.gauge), d.amount, d.most)
		in.addText(d.ids)
	}
	return anything
}

func (d *demand) add(g *gauge, amount float64, id uint64) {
	d.most = min(d.most, g.capacity-d.amount-g.needs(amount))
	d.amount += amount
	if id == 0 {
		return
	}
	d.ids = appendID(d.ids, id)
	const size = 6
	for earlier := range slices.Chunk(d.ids[:len(d.ids)-size], size) {
		if slices.Equal(earlier, d.ids[len(d.ids)-size:]) {
			d.most = -1 // a repeat within the trip, which takes deciding
		}
	}
}

// settle completes the outcomes from what each key held before it was charged.
func (t *trip) settle(now float64, totals []any) {
	held := make([]float64, len(t.keys))
	for _, total := range totals {
		packed, _ := total.(string)
		held[binary.BigEndian.Uint32([]byte(packed[:4]))-1] = readFloat(packed[4:])
	}
	for _, c := range t.calls {
		c.atRedis, c.delay = now, 0
		for item := range c.charged(0) {
			for h := range c.gauges {
				total := &held[c.places[c.key(item, h)]]
				amount, _ := c.charge(item, h)
				c.delay, *total = max(c.delay, c.gauges[h].delay(*total)), *total+amount
			}
		}
		if c.noteFleet(func(h int) float64 { return held[c.places[h]] }); c.wait == 0 {
			c.findTightest(func(h int) float64 { return c.gauges[h].capacity - c.fleet[h] })
		}
	}
}

func (t *trip) decideOn(now float64, stored []any) {
	cells := make([]*cell, len(t.keys))
	for place, key := range t.keys {
		value, _ := stored[place].(string)
		cells[place] = readCell(key, value)
	}
	for _, c := range t.calls {
		c.outcome = outcome{}
		(&judge{call: c, shares: c.gauges, now: now, find: func(k, _ int) *cell { return cells[c.places[k]] }}).decide()
		c.noteFleet(func(h int) float64 { return cells[c.places[h]].total })
	}
}

// giveWay makes the calls that wanted anything wait for a moment.
func (t *trip) giveWay() {
	for _, c := range t.calls {
		for range c.charged(0) {
			c.outcome = outcome{hit: c.hit, wait: contendedWait}
			break
		}
	}
}
