package policy

import (
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/sms"
)

// Forecast tells what the rules would make of a batch, and charges nothing.
type Forecast struct {
	policy *Policy
	call   Call
	rules  []*rule.Rule
	// after is how long it is until the batch starts.
	after time.Duration
}

// Forecast looks at the rules for a merchant's messages, as they will stand after some time.
func (p *Policy) Forecast(merchantID uuid.UUID, sending Sending, after time.Duration) *Forecast {
	f := &Forecast{policy: p, call: Call{MerchantID: merchantID, Sending: sending, Parts: 1}, after: after}
	for _, r := range p.groupRules(&f.call) {
		if !r.Shadow {
			f.rules = append(f.rules, r)
		}
	}
	return f
}

// Room is how many more messages a phone may get, and the rule that says so. Without a rule there is no bound.
type Room struct {
	Messages int64
	Rule     *rule.Rule
}

// RoomOf returns each phone's room.
func (f *Forecast) RoomOf(ctx context.Context, phones []sms.Number) ([]Room, error) {
	rooms, values := make([]Room, len(phones)), make([]string, len(phones))
	for _, r := range f.rules {
		if r.Dimension != rule.ByPhone {
			continue
		}
		hit, _ := f.call.hit(r)
		prefix := f.call.phonePrefix(r)
		for i, phone := range phones {
			values[i] = prefix + phone.Digits()
		}
		remaining, err := f.policy.Limiter.Remaining(ctx, hit.Rule, f.after, values...)
		if err != nil {
			return nil, err
		}
		for i, left := range remaining {
			if rooms[i].Rule == nil || left < rooms[i].Messages {
				rooms[i] = Room{left, r}
			}
		}
	}
	return rooms, nil
}

// Wait returns how long the merchant's and the global rules take to let so many parts through, and
// the slowest of them. A rule that lets nothing through has a wait below zero.
func (f *Forecast) Wait(ctx context.Context, parts int) (longest time.Duration, slowest *rule.Rule, err error) {
	for _, r := range f.rules {
		if r.Dimension == rule.ByPhone {
			continue
		}
		hit, _ := f.call.hit(r)
		remaining, err := f.policy.Limiter.Remaining(ctx, hit.Rule, f.after, hit.Value)
		if err != nil {
			return 0, nil, err
		}
		excess, limit := int64(parts)-remaining[0], hit.Rule.Limit
		if excess <= 0 {
			continue
		} else if limit == 0 {
			return -1, r, nil
		}
		if hit.Rule.Algorithm.IsWindow() {
			excess = (excess + limit - 1) / limit * limit
		}
		if wait := time.Duration(min(float64(excess)/float64(limit)*float64(hit.Rule.Window), 1<<62)); wait > longest {
			longest, slowest = wait, r
		}
	}
	return longest, slowest, nil
}
