package limit

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"
)

// MaxItems is the most items that one call of [Limiter.AllowGroup] decides.
const MaxItems = 1000

// maxKeys keeps a trip within the arguments that Lua can pass to one command.
const maxKeys = 5000

// maxRules is the most limits in one call.
const maxRules = 100

// Group is the bulk form: items that are decided in order, in one atomic step.
type Group struct {
	// Shared is charged for every item: each hit's cost times the item's.
	Shared []Hit
	// Each is charged 1 for an item, under the item's own value.
	Each  []Rule
	Items []Item
}

// Item is one thing to admit.
type Item struct {
	Value string
	// Cost defaults to 1.
	Cost int64
	// ID, unless zero, tells it from other items with the same Value; its low 48 bits
	// count. An item that is still in a sliding window of [Group.Each], with a limit
	// of up to 1,000, passes again free. That makes a call safe to repeat.
	ID uint64
}

const idMask = 1<<48 - 1

// Refusal is an item that is over one of its own limits, and was charged to nothing.
type Refusal struct {
	// Item and Rule are places in [Group.Items] and [Group.Each].
	Item, Rule int
}

// GroupDecision is the answer to [Limiter.AllowGroup].
type GroupDecision struct {
	// Decided counts the first items: each of them was admitted, unless it is in Refused.
	Decided int
	Refused []Refusal
	// Full, when items are left, is the place in [Group.Shared] of the limit that has
	// no room for the next. It is -1 when the cause is another: there are over
	// [MaxItems], or local memory cannot tell the item from others.
	Full int
	// RetryAfter is when the next would pass, unless TooCostly.
	RetryAfter time.Duration
	// TooCostly means that its cost is above that limit itself.
	TooCostly bool
	// Delay is when the last admitted item's time comes in a [LeakyBucket].
	Delay time.Duration
	Local bool

	call *call
}

// AllowGroup admits as many of a group's items as fit. An item that is over one of
// its own limits is passed over; one that a shared limit has no room for ends the call.
func (l *Limiter) AllowGroup(ctx context.Context, group Group) (GroupDecision, error) {
	group.Items = group.Items[:min(len(group.Items), MaxItems, (maxKeys-maxRules)/max(len(group.Each), 1))]
	if len(group.Items) == 0 || len(group.Shared)+len(group.Each) == 0 {
		return GroupDecision{Decided: len(group.Items), Full: -1}, nil
	}
	c, err := l.decide(ctx, group)
	if err != nil {
		return GroupDecision{}, err
	}
	d := GroupDecision{Decided: c.decided, Full: -1, Delay: duration(c.delay), Local: c.local, call: c}
	for _, passed := range c.uncharged {
		if passed.Rule != repeated {
			d.Refused = append(d.Refused, passed)
		}
	}
	if c.decided < len(group.Items) {
		d.RetryAfter, d.TooCostly = duration(max(c.wait, 0)), c.wait == never
		if c.hit < len(group.Shared) {
			d.Full = c.hit
		}
	}
	return d, nil
}

const (
	// never is the wait for a cost that is above its limit.
	never = -1
	// repeated is the rule of an item that passed free.
	repeated = -1
)

// call is one group on its way through the limiter.
type call struct {
	Group
	// keys has one for each shared hit, and then one for each rule of each item.
	keys   []string
	places []int   // of the keys in a trip
	gauges []gauge // of the shared hits, and then of Each
	outcome

	// fleet is what Redis held for each shared hit after the call.
	fleet []float64

	made time.Time
	done chan struct{}
	// refunded is what has been given back of each hit, and refundedItems how many of the last items.
	refunded      []int64
	refundedItems int
}

// outcome is what Redis or local memory made of a call.
type outcome struct {
	decided int
	// hit and remaining are about the limit that stopped the group, with its wait, or
	// else about the shared one with the least left.
	hit         int
	remaining   int64
	wait, delay float64
	// uncharged are the decided items that were refused, or repeated, in order.
	uncharged []Refusal

	local bool
	// When it was charged, by each clock.
	atRedis, atLocal float64
}

func (l *Limiter) newCall(group Group) (*call, error) {
	if len(group.Shared)+len(group.Each) > maxRules {
		return nil, fmt.Errorf("more than %d limits in one call", maxRules)
	}
	// The call outlives a caller who leaves, and serves a refund, so it cannot share their slices.
	c := &call{Group: Group{slices.Clone(group.Shared), slices.Clone(group.Each), slices.Clone(group.Items)}, made: time.Now()}
	c.keys = make([]string, 0, len(group.Shared)+len(group.Each)*len(group.Items))
	c.gauges = make([]gauge, len(group.Shared)+len(group.Each))
	for h := range c.gauges {
		rule := c.rule(h)
		if err := rule.Validate(); err != nil {
			return nil, fmt.Errorf("rule %q: %w", rule.Name, err)
		}
		c.gauges[h] = rule.gauge()
		for other := range h {
			if c.rule(other).Name == rule.Name && (h >= len(c.Shared) || c.Shared[other].Value == c.Shared[h].Value) {
				return nil, fmt.Errorf("rule %q is given twice", rule.Name)
			}
		}
	}
	for _, hit := range group.Shared {
		if hit.Cost < 0 {
			return nil, fmt.Errorf("rule %q has a cost below zero", hit.Rule.Name)
		}
		c.keys = append(c.keys, l.prefix+hit.Rule.Name+":"+hit.Value)
	}
	for _, item := range group.Items {
		if item.Cost < 0 {
			return nil, fmt.Errorf("an item has the cost %d", item.Cost)
		}
		for _, rule := range group.Each {
			c.keys = append(c.keys, l.prefix+rule.Name+":"+item.Value)
		}
	}
	return c, nil
}

// An item's limits are numbered from 0: the shared hits, and then Each.

func (c *call) rule(h int) *Rule {
	if h < len(c.Shared) {
		return &c.Shared[h].Rule
	}
	return &c.Each[h-len(c.Shared)]
}

// key returns a place in keys.
func (c *call) key(item, h int) int {
	if h < len(c.Shared) {
		return h
	}
	return h + item*len(c.Each)
}

// limitOf is the reverse of key.
func (c *call) limitOf(k int) int {
	if k < len(c.Shared) {
		return k
	}
	return len(c.Shared) + (k-len(c.Shared))%len(c.Each)
}

// charge returns what an item costs a limit, and the id that it leaves there.
func (c *call) charge(item, h int) (amount float64, id uint64) {
	if h < len(c.Shared) {
		return float64(cmp.Or(c.Shared[h].Cost, 1)) * float64(cmp.Or(c.Items[item].Cost, 1)), 0
	}
	if g := &c.gauges[h]; g.algorithm == SlidingWindow && !g.isLong() {
		id = c.Items[item].ID & idMask
	}
	return 1, id
}

func (c *call) noteFleet(held func(h int) float64) {
	c.fleet = c.fleet[:0]
	for h := range c.Shared {
		c.fleet = append(c.fleet, held(h))
	}
}

// charged yields the items that were charged, starting at from.
func (c *call) charged(from int) iter.Seq[int] {
	return func(yield func(int) bool) {
		uncharged := c.uncharged
		for item := range c.decided {
			if len(uncharged) > 0 && uncharged[0].Item == item {
				uncharged = uncharged[1:]
			} else if item >= from && !yield(item) {
				return
			}
		}
	}
}
