package limit

import (
	"context"
	_ "embed"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// Window is a sliding window: no stretch of time as long as Span holds more than
// Limit. Up to a limit of 1,000 it is exact. Above that it keeps about 1,000
// entries, and may free room up to a thousandth of Span late.
type Window struct {
	// Rule names the limit. Its counts survive a change of Limit.
	Rule  string
	Limit int64
	Span  time.Duration
}

// Shared is a window, and the value in it that a whole group is charged to.
type Shared struct {
	Window
	Value string
}

// Item is one thing to admit.
type Item struct {
	// Value is the item's key in [Group.Each], where it counts once.
	Value string
	// Cost is what it counts in each of [Group.Shared].
	Cost uint16
	// ID, unless zero, tells it from other items with the same Value. An item that
	// is still in its window passes again free, so a call is safe to repeat.
	ID uint64
}

// Group is a list of items to admit in order, in one atomic step.
type Group struct {
	Each   Window
	Shared []Shared
	Items  []Item
}

// Decision is the answer for a [Group].
type Decision struct {
	// Admitted tells for each of the first items whether it was charged to every
	// window, or to none because it is over Each. It is shorter than the group
	// when a shared window has no room for the next item.
	Admitted []bool
	// Full is the rule of that window.
	Full string
	// RetryAfter is when it will have room, unless TooCostly.
	RetryAfter time.Duration
	// TooCostly means that the next item's cost is above the limit itself.
	TooCostly bool
}

//go:embed window.lua
var windowSource string

var windowScript = redis.NewScript(windowSource)

// Admit charges as many of the group's items as fit. A refusal records nothing.
func (l *Limiter) Admit(ctx context.Context, group Group) (Decision, error) {
	keys := make([]string, 0, len(group.Shared)+len(group.Items))
	items := make([]byte, 0, 10*len(group.Items))
	var sharedLimits []any
	for _, shared := range group.Shared {
		keys = append(keys, key("sliding", shared.Rule, shared.Value))
		sharedLimits = append(sharedLimits, shared.Limit, shared.Span.Milliseconds())
	}
	for _, item := range group.Items {
		keys = append(keys, key("sliding", group.Each.Rule, item.Value))
		items = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint16(items, item.Cost), item.ID)
	}
	args := append([]any{items, group.Each.Limit, group.Each.Span.Milliseconds()}, sharedLimits...)
	reply, err := windowScript.Run(ctx, l.redis, keys, args...).Int64Slice()
	if err != nil {
		return Decision{}, fmt.Errorf("check quotas: %w", err)
	}

	decided, full, wait, refused := reply[0], reply[1], reply[2], reply[3:]
	decision := Decision{Admitted: make([]bool, decided)}
	for i := range decision.Admitted {
		decision.Admitted[i] = true
	}
	for _, position := range refused {
		decision.Admitted[position-1] = false
	}
	if full > 0 {
		decision.Full = group.Shared[full-1].Rule
		decision.RetryAfter, decision.TooCostly = time.Duration(max(wait, 0))*time.Millisecond, wait < 0
	}
	return decision, nil
}
