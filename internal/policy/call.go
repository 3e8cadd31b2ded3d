package policy

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/volley/volley/internal/telemetry"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/limit"
	"github.com/volley/volley/sms"
)

// Sending describes messages.
type Sending struct {
	Category string
	// Urgent traffic may use the twentieth that is kept for login codes.
	Urgent bool
	// Sandbox traffic is counted apart, so that a rehearsal uses nothing up.
	Sandbox bool
}

// SendingOf describes a batch's messages.
// A test send counts as a notification, or the fourth draft of an offer would be capped.
func SendingOf(h *batch.Header) Sending {
	if h.Test {
		return Sending{Category: string(batch.Notification), Sandbox: h.OnSandbox()}
	}
	return Sending{Category: string(h.Category), Urgent: h.Urgent(), Sandbox: h.OnSandbox()}
}

// Call is a request at the door.
type Call struct {
	// Routes are the names that it goes by in rules.
	Routes     []string
	MerchantID uuid.UUID
	ClientIP   netip.Addr

	// The rest is for a call that sends one message.
	Sending
	Phone sms.Number
	Parts int
	// EndUserIP stands in for ClientIP, if the merchant has named one.
	EndUserIP netip.Addr
}

func (c *Call) rules(set *rule.Set) []*rule.Rule {
	subject := rule.Subject{MerchantID: c.MerchantID, Cohort: c.MerchantID.String()}
	if c.MerchantID == uuid.Nil {
		subject.Cohort = limit.IPValue(c.ClientIP)
	}
	var categories []string
	if c.Category != "" {
		categories = []string{rule.Any, c.Category}
	}
	return set.Select(subject, c.Routes, categories)
}

// realm starts the value of each count of messages.
func (c *Call) realm(r *rule.Rule) string {
	if c.Sandbox && r.Category != "" {
		return "sandbox:"
	}
	return ""
}

// phonePrefix starts a phone's value, at the door and in a group alike, so that both draw on one count.
func (c *Call) phonePrefix(r *rule.Rule) string { return c.realm(r) + c.MerchantID.String() + ":" }

// hit returns what the call costs a rule, or false if it has no value in the rule's dimension.
func (c *Call) hit(r *rule.Rule) (limit.Hit, bool) {
	hit := limit.Hit{Rule: r.Counter, Value: c.realm(r)}
	switch r.Dimension {
	case rule.ByPhone:
		hit.Value = c.phonePrefix(r) + c.Phone.Digits()
		return hit, c.Phone != 0
	case rule.ByIP:
		// An address that a merchant names is counted for that merchant, or it could use up another's.
		if c.EndUserIP.IsValid() {
			hit.Value += c.MerchantID.String() + ":" + limit.IPValue(c.EndUserIP)
		} else if hit.Value += limit.IPValue(c.ClientIP); r.MerchantID != nil {
			hit.Value = c.MerchantID.String() + ":" + hit.Value
		}
		return hit, c.EndUserIP.IsValid() || r.Route != ""
	case rule.ByMerchant:
		hit.Value += c.MerchantID.String()
	case rule.Global:
		hit.Value += "all"
	}
	if r.Category != "" {
		hit.Cost = int64(c.Parts)
	}
	if sharedWithCodes := r.Category == rule.Any || r.Category == string(batch.Verification); sharedWithCodes && !c.Urgent && hit.Rule.Algorithm.IsWindow() {
		hit.Rule.Limit -= hit.Rule.Limit / 20
	}
	return hit, true
}

// Verdict is what the rules made of a call.
type Verdict struct {
	limit.Decision
	// Dimension is that of the decision's rule.
	Dimension rule.Dimension
	// TooCostly means that only an operator can make room.
	TooCostly bool
}

// Admit charges a call to all its rules, or to none. Its error is ctx's.
func (p *Policy) Admit(ctx context.Context, call Call) (Verdict, error) {
	var enforced, shadows []*rule.Rule
	var hits []limit.Hit
	for _, r := range call.rules(p.rules.Get()) {
		if hit, applies := call.hit(r); applies && r.Shadow {
			shadows = append(shadows, r)
		} else if applies {
			enforced, hits = append(enforced, r), append(hits, hit)
		}
	}
	began := time.Now()
	decision, err := p.Limiter.Allow(ctx, hits...)
	observe(began, int(telemetry.One(decision.Allowed)))
	tooCostly := errors.Is(err, limit.ErrCostTooHigh)
	if tooCostly {
		decision.RetryAfter = decision.Rule.Window
	} else if err != nil {
		return Verdict{}, err
	}

	verdict := Verdict{Decision: decision, TooCostly: tooCostly}
	if len(hits) > 0 {
		verdict.Rule.Name, verdict.Dimension = enforced[decision.Index].Name, enforced[decision.Index].Dimension
	}
	if !decision.Allowed {
		p.Refused(call.MerchantID, verdict.Rule.Name, 1)
		return verdict, nil
	}
	for _, r := range shadows {
		hit, _ := call.hit(r)
		if would, _ := p.Limiter.Allow(ctx, hit); !would.Allowed && ctx.Err() == nil {
			p.tally.Add(r.Name, true, 1)
		}
	}
	return verdict, nil
}
