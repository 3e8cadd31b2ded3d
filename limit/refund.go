package limit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// Refund gives back what an allowed decision reserved and did not use: with hits,
// their costs, and without, everything. It never gives back more than was
// charged, nor a leaky bucket's time. Do not refund one decision from two goroutines.
//
// An error means that Redis did not take it. The charge then stands until it runs out.
func (l *Limiter) Refund(ctx context.Context, decision Decision, hits ...Hit) error {
	c := decision.call
	if c == nil || !decision.Allowed {
		return nil
	}
	if c.refunded == nil {
		c.refunded = make([]int64, len(c.Shared))
	}
	if len(hits) == 0 {
		hits = c.Shared
	}
	var amounts []amount
	for _, hit := range hits {
		h := slices.IndexFunc(c.Shared, func(charged Hit) bool { return charged.Rule.Name == hit.Rule.Name && charged.Value == hit.Value })
		if h < 0 {
			return fmt.Errorf("the decision charged nothing to that value of %q", hit.Rule.Name)
		}
		if back := min(cmp.Or(hit.Cost, 1), cmp.Or(c.Shared[h].Cost, 1)-c.refunded[h]); back > 0 {
			c.refunded[h] += back
			amounts = append(amounts, amount{key: c.keys[h], gauge: c.gauges[h], amount: float64(back)})
		}
	}
	return l.refund(ctx, c, amounts)
}

// RefundGroup is [Limiter.Refund] for the admitted items from the given place on.
func (l *Limiter) RefundGroup(ctx context.Context, decision GroupDecision, from int) error {
	c := decision.call
	if c == nil {
		return nil
	}
	amounts := make([]amount, len(c.Shared))
	for item := range c.charged(from) {
		if item >= c.decided-c.refundedItems {
			break
		}
		for h, g := range c.gauges {
			a := amount{key: c.keys[c.key(item, h)], gauge: g}
			if a.amount, a.id = c.charge(item, h); h < len(c.Shared) {
				a.amount += amounts[h].amount
				amounts[h] = a
			} else {
				amounts = append(amounts, a)
			}
		}
	}
	c.refundedItems = max(c.refundedItems, c.decided-from)
	return l.refund(ctx, c, slices.DeleteFunc(amounts, func(a amount) bool { return a.amount == 0 }))
}

func (l *Limiter) refund(ctx context.Context, c *call, amounts []amount) error {
	if len(amounts) == 0 {
		return nil
	}
	if l.local.refund(c.atLocal, amounts); c.local {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, l.config.Timeout)
	defer cancel()
	if err := l.remote.refund(ctx, c.atRedis, amounts); err != nil {
		return fmt.Errorf("refund: %w", err)
	}
	return nil
}
