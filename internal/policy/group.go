package policy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/limit"
	"github.com/volley/volley/sms"
)

// leakyGroup is how much of a leaky bucket's pace a group may take at once. A worker
// does not hold messages back for their exact times.
const leakyGroup = 25 * time.Millisecond

// Message is one of a group that a worker is about to send for the first time.
type Message struct {
	Phone sms.Number
	Parts int
	// ID lets a message that was charged just before its worker died pass free.
	ID uint64
}

// GroupVerdict is what the rules made of a group.
type GroupVerdict struct {
	limit.GroupDecision
	// Each has the rules for one phone, to which the refusals point.
	Each []*rule.Rule
	// Waiting is the rule that has no room for the rest of the group, if one has not.
	Waiting *rule.Rule
}

// AdmitGroup charges as many of a merchant's messages as the rules allow. Its error is ctx's.
func (p *Policy) AdmitGroup(ctx context.Context, merchantID uuid.UUID, sending Sending, messages []Message) (GroupVerdict, error) {
	call := Call{MerchantID: merchantID, Sending: sending, Parts: 1}
	rules := p.groupRules(&call)
	if len(rules) == 0 {
		return GroupVerdict{GroupDecision: limit.GroupDecision{Decided: len(messages), Full: -1}}, nil
	}
	items, prefix := make([]limit.Item, len(messages)), call.phonePrefix(rules[0])
	for i, m := range messages {
		items[i] = limit.Item{Value: prefix + m.Phone.Digits(), Cost: int64(m.Parts), ID: m.ID}
	}

	verdict, err := p.decideGroup(ctx, &call, slices.DeleteFunc(slices.Clone(rules), func(r *rule.Rule) bool { return r.Shadow }), items)
	if err != nil {
		return verdict, err
	}
	for _, refusal := range verdict.Refused {
		p.Refused(merchantID, verdict.Each[refusal.Rule].Name, 1)
	}
	if verdict.Waiting != nil {
		p.Refused(merchantID, verdict.Waiting.Name, 1)
	}

	for _, r := range rules {
		if !r.Shadow {
			continue
		}
		admitted := slices.Clone(items[:verdict.Decided])
		for _, refusal := range slices.Backward(verdict.Refused) {
			admitted = slices.Delete(admitted, refusal.Item, refusal.Item+1)
		}
		if would, err := p.decideGroup(ctx, &call, []*rule.Rule{r}, admitted); err == nil {
			p.tally.Add(r.Name, true, len(would.Refused)+len(admitted)-would.Decided)
		}
	}
	return verdict, nil
}

func (p *Policy) groupRules(call *Call) []*rule.Rule {
	return slices.DeleteFunc(call.rules(p.rules.Get()), func(r *rule.Rule) bool { return r.Dimension == rule.ByIP })
}

// CappedDetail says why a phone's rule has refused a message.
func CappedDetail(r *rule.Rule) string {
	return fmt.Sprintf("the rule %s allows a number %d in %s", r.Name, r.Limit, r.Window)
}

func (p *Policy) decideGroup(ctx context.Context, call *Call, rules []*rule.Rule, items []limit.Item) (verdict GroupVerdict, err error) {
	group := limit.Group{Items: items}
	var shared []*rule.Rule
	for _, r := range rules {
		hit, _ := call.hit(r)
		if hit.Rule.Algorithm == limit.LeakyBucket {
			hit.Rule.Burst = int64(float64(hit.Rule.Limit) * leakyGroup.Seconds() / hit.Rule.Window.Seconds())
		}
		if r.Dimension == rule.ByPhone {
			verdict.Each, group.Each = append(verdict.Each, r), append(group.Each, hit.Rule)
		} else {
			shared, group.Shared = append(shared, r), append(group.Shared, hit)
		}
	}
	began := time.Now()
	verdict.GroupDecision, err = p.Limiter.AllowGroup(ctx, group)
	if observe(began, verdict.Decided-len(verdict.Refused)); err == nil && verdict.Full >= 0 {
		verdict.Waiting = shared[verdict.Full]
	}
	return verdict, err
}
