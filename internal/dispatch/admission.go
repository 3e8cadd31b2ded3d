package dispatch

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/policy"
	"github.com/volley/volley/internal/quota"
	"github.com/volley/volley/internal/rule"
)

// admission is what the bans, the daily quota and the rules made of a group.
type admission struct {
	admitted []outgoing
	withheld []batch.Change
	// unpaid is the parts of those admitted that the daily quota has yet to pay for.
	unpaid int
	// held is set when the rest of the group has to wait.
	held error
	// verdict can refund the rules' charge.
	verdict policy.GroupVerdict
	pass    *pass
}

func (a *admission) skip(s *sender, m outgoing, reason, detail string) {
	a.withheld = append(a.withheld, batch.Change{Index: m.index, Status: s.slice.Statuses[m.index].Withheld(reason, detail)})
}

// setAside leaves a message pending that has more parts than a rule ever allows at once.
func (a *admission) setAside(s *sender, m outgoing, r *rule.Rule) {
	detail := fmt.Sprintf("it has more parts than the rule %s ever allows at once", r.Name)
	status := s.slice.Statuses[m.index].To(batch.Pending, quotaReason(r), detail)
	status.NotBefore = time.Now().Add(time.Minute)
	a.withheld = append(a.withheld, batch.Change{Index: m.index, Status: status})
}

func quotaReason(r *rule.Rule) string { return string(r.Dimension) + "_quota" }

// paid reports whether a message has been charged to the quotas, at the door or before an earlier attempt.
func (s *sender) paid(m outgoing) bool { return s.batch.Single || s.slice.Statuses[m.index].Charged }

// messageKey is the same for a message at each attempt, and differs from its neighbours'.
func (s *sender) messageKey(m outgoing) uint64 {
	return binary.BigEndian.Uint64(s.batch.ID[8:]) + uint64(s.slice.Position(m.index)) // the id's random half
}

// screen admits the first messages of a group, and skips those among them that must not go.
func (s *sender) screen(ctx context.Context, group []outgoing) (a admission, err error) {
	barred := s.bar(group)
	if s.batch.IssuesCodes() {
		if group, err = s.grantCodes(ctx, group, barred); err != nil {
			return a, err
		}
	}
	charging, left := make([]policy.Message, 0, len(group)), s.quotaLeft.Load()
	for i, m := range group {
		phone := s.slice.Recipients[m.index].Phone
		if barred[i] != nil || s.paid(m) {
			continue
		}
		if left -= int64(m.parts); left < 0 {
			group = group[:i]
			break
		}
		charging = append(charging, policy.Message{Phone: phone, Parts: m.parts, ID: s.messageKey(m)})
	}
	if len(group) == 0 {
		return a, batch.ErrOverQuota
	}
	if len(charging) > 0 {
		if a.verdict, err = s.Policy.AdmitGroup(ctx, s.batch.MerchantID, policy.SendingOf(s.batch), charging); err != nil {
			return a, err
		}
	}

	a.admitted = make([]outgoing, 0, len(group))
	next, refused := 0, a.verdict.Refused
	for i, m := range group {
		switch {
		case barred[i] != nil:
			if a.skip(s, m, barred[i].Reason, barred[i].Detail); barred[i] == &banned {
				s.Policy.Refused(s.batch.MerchantID, rule.Bans, 1)
			}
		case s.paid(m):
			a.admitted = append(a.admitted, m)
		case next == a.verdict.Decided && a.verdict.TooCostly && charging[next].Parts > 1:
			// Shorter messages may fit, and must not wait behind it.
			if m.parts < charging[next].Parts {
				return a, nil
			}
			a.setAside(s, m, a.verdict.Waiting)
		case next == a.verdict.Decided:
			a.held = waitFor(a.verdict)
			return a, nil
		case len(refused) > 0 && refused[0].Item == next:
			r := a.verdict.Each[refused[0].Rule]
			a.skip(s, m, batch.ReasonCapped, policy.CappedDetail(r))
			next, refused = next+1, refused[1:]
		default:
			a.admitted, a.unpaid, next = append(a.admitted, m), a.unpaid+m.parts, next+1
		}
	}
	return a, nil
}

// waitFor returns the wait of the rest of a group, or nil if that was only too long for one decision.
func waitFor(verdict policy.GroupVerdict) error {
	switch {
	case verdict.Waiting != nil && verdict.TooCostly: // only an operator can make room
		return wait{quotaReason(verdict.Waiting), time.Minute}
	case verdict.Waiting != nil:
		return wait{quotaReason(verdict.Waiting), verdict.RetryAfter}
	case verdict.RetryAfter > 0:
		return wait{waitLimiter, verdict.RetryAfter}
	}
	return nil
}

// refreshQuota reads the daily quota, and returns a wait unless it covers so many parts.
// The turn's figure only saves wasted work: the mark itself spends the quota, exactly.
func (t *turn) refreshQuota(ctx context.Context, parts int) error {
	status, err := quota.Get(ctx, t.DB, t.batch.MerchantID, t.batch.OnSandbox())
	left := status.Left(t.batch.Urgent())
	if t.quotaLeft.Store(left); err != nil || left >= int64(parts) {
		return err
	}
	t.Policy.Refused(t.batch.MerchantID, rule.DailyQuota, 1)
	return wait{waitDailyQuota, max(time.Until(status.ResetsAt), time.Second)}
}
