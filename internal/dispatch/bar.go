package dispatch

import (
	"context"
	"errors"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/sms"
)

func (s *sender) phonesOf(group []outgoing) []sms.Number {
	phones := make([]sms.Number, len(group))
	for i, m := range group {
		phones[i] = s.slice.Recipients[m.index].Phone
	}
	return phones
}

var banned = batch.Skip{Reason: batch.ReasonBanned, Detail: batch.BannedPhone}

// bar returns, for each of a group, why its number must not get it, or nil.
func (s *sender) bar(group []outgoing) []*batch.Skip {
	bans, barred := s.Policy.Bans(), make([]*batch.Skip, len(group))
	for i, m := range group {
		if bans.Phone(s.slice.Recipients[m.index].Phone) {
			barred[i] = &banned
		}
	}
	return barred
}

// grantCodes picks a code for each of a group that has none, or bars it. Only the mark issues them.
// It returns as much of the group as it could decide.
func (s *sender) grantCodes(ctx context.Context, group []outgoing, barred []*batch.Skip) ([]outgoing, error) {
	phones := s.phonesOf(group)
	book, err := coupon.Open(ctx, s.DB, s.batch.MerchantID, *s.batch.CouponID, phones)
	if err != nil {
		return nil, err
	}
	c := book.Coupon // as it was read
	for i := range group {
		m := &group[i]
		if m.grant = (coupon.Grant{}); barred[i] != nil || s.slice.Statuses[m.index].Code != 0 && !c.EndedBy(c.ReadAt) {
			continue
		}
		grant, refusal := book.Take(phones[i])
		if refusal == nil {
			m.grant = grant
			continue
		}
		if errors.Is(refusal, coupon.ErrSoldOut) && c.Remaining > 0 { // a rule may yet refuse one of those who took the last
			return group[:i], nil
		}
		barred[i] = &batch.Skip{Reason: refusal.Code, Detail: refusal.Message}
	}
	return group, nil
}
