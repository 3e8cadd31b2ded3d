package dispatch

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/limit"
)

// phoneCaps are the messages that one phone may get from one merchant.
var phoneCaps = map[batch.Category]limit.Window{
	batch.Verification: {Rule: "phone_verification", Limit: 3, Span: 10 * time.Minute},
	batch.Notification: {Rule: "phone_notification", Limit: 50, Span: 24 * time.Hour},
	batch.Marketing:    {Rule: "phone_marketing", Limit: 3, Span: 24 * time.Hour},
}

// quotas are the three sliding windows that a batch's messages are charged to.
type quotas struct {
	phone       limit.Window
	phonePrefix string
	shared      []limit.Shared
	// firstID plus a message's position is its id in a window.
	firstID uint64
}

func newQuotas(header *batch.Header, owner merchant.Merchant, global int64) quotas {
	// A rehearsal must not use up what real messages may need.
	realm := ""
	if *header.Sandbox {
		realm = "sandbox:"
	}
	return quotas{
		phone:       phoneCaps[header.Category],
		phonePrefix: realm + owner.ID.String() + ":",
		shared: []limit.Shared{
			{Window: limit.Window{Rule: "merchant_quota", Limit: owner.DailyQuota, Span: 24 * time.Hour}, Value: realm + owner.ID.String()},
			{Window: limit.Window{Rule: "global_quota", Limit: global, Span: time.Minute}, Value: realm + "all"},
		},
		firstID: binary.BigEndian.Uint64(header.ID[8:]), // its random half
	}
}

// verdict is what the quotas made of a group.
type verdict struct {
	admitted []outgoing
	capped   []batch.Change
	// full is set when the rest of the group has to wait.
	full error
}

// charge pays for those of a group that have not paid yet. A message that was
// charged just before its worker died is recognised by its id, and passes free.
func (s *sender) charge(ctx context.Context, group []outgoing) (verdict, error) {
	request := limit.Group{Each: s.quotas.phone, Shared: s.quotas.shared, Items: make([]limit.Item, 0, len(group))}
	for _, m := range group {
		if !s.slice.Statuses[m.index].Charged {
			request.Items = append(request.Items, limit.Item{
				Value: s.quotas.phonePrefix + s.slice.Recipients[m.index].Phone.Digits(),
				Cost:  uint16(m.parts),
				ID:    s.quotas.firstID + uint64(s.slice.Position(m.index)),
			})
		}
	}
	if len(request.Items) == 0 {
		return verdict{admitted: group}, nil
	}
	decision, err := s.Limiter.Admit(ctx, request)
	if err != nil {
		return verdict{}, err
	}

	v, answers := verdict{admitted: make([]outgoing, 0, len(group))}, decision.Admitted
	for _, m := range group {
		switch status := &s.slice.Statuses[m.index]; {
		case status.Charged:
			v.admitted = append(v.admitted, m)
		case len(answers) == 0:
			v.full = waitForQuota(decision)
		case answers[0]:
			v.admitted, answers = append(v.admitted, m), answers[1:]
		default:
			detail := fmt.Sprintf("the number has had its %d %s messages for now", s.quotas.phone.Limit, s.batch.Category)
			v.capped, answers = append(v.capped, batch.Change{Index: m.index, Status: status.To(batch.Skipped, batch.ReasonCapped, detail)}), answers[1:]
		}
	}
	return v, nil
}

func waitForQuota(decision limit.Decision) wait {
	if decision.TooCostly { // only an operator can make room
		return wait{decision.Full, time.Minute}
	}
	// Room comes back in the small steps in which it went; let a group's worth gather.
	return wait{decision.Full, max(decision.RetryAfter, 200*time.Millisecond)}
}
