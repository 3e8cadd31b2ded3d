package httpapi

import (
	"cmp"
	"context"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/housekeeping"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/usage"
)

// narrowed returns the caller's own merchant, or the one that an operator names, or nil for all.
func (s *server) narrowed(ctx context.Context, named string) (*merchant.Merchant, error) {
	switch own := caller(ctx).MerchantID; {
	case own != nil && named != "":
		return nil, fault.Forbidden.New("forbidden", "only an operator names a merchant")
	case own != nil:
		named = own.String()
	case named == "":
		return nil, nil
	}
	m, err := merchant.Find(ctx, s.DB, named)
	return &m, err
}

type usageInput struct {
	From     string `query:"from" format:"date" doc:"The first day. The default is the first of the last day's month."`
	To       string `query:"to" format:"date" doc:"The last day. The default is today."`
	Timezone string `query:"timezone" doc:"Whose days count, such as the carrier's. The default is the merchant's, or for all merchants UTC."`
	Merchant string `query:"merchant" doc:"For an operator: an id or a name"`
}

// Usage is what was sent in a range of days.
type Usage struct {
	From     string `json:"from"`
	To       string `json:"to"`
	Timezone string `json:"timezone"`
	Page[usage.Row]
}

func (s *server) getUsage(ctx context.Context, input *usageInput) (Usage, error) {
	var query usage.Query
	whose, err := s.narrowed(ctx, input.Merchant)
	if err != nil {
		return Usage{}, err
	} else if whose != nil {
		query.MerchantID, input.Timezone = &whose.ID, cmp.Or(input.Timezone, whose.Timezone)
	}
	zone, err := merchant.ParseZone(cmp.Or(input.Timezone, "UTC"))
	if err != nil {
		return Usage{}, err
	}
	answer := Usage{To: cmp.Or(input.To, time.Now().In(zone).Format(time.DateOnly)), Timezone: zone.String()}
	answer.From = cmp.Or(input.From, answer.To[:len("2006-01-")]+"01")
	// huma has checked their form.
	query.From, _ = time.ParseInLocation(time.DateOnly, answer.From, zone)
	last, _ := time.ParseInLocation(time.DateOnly, answer.To, zone)
	if query.Until = last.AddDate(0, 0, 1); last.Before(query.From) || last.After(query.From.AddDate(1, 0, 0)) {
		return Usage{}, fault.Invalid.New("invalid_time", "from must be on or before to, and at most a year before it")
	}
	rows, err := usage.Read(ctx, s.DB, query)
	answer.Items = append([]usage.Row{}, rows...)
	return answer, err
}

func (s *server) getRetention(ctx context.Context, _ *struct{}) (housekeeping.Retention, error) {
	return housekeeping.GetRetention(ctx, s.DB)
}

func (s *server) setRetention(ctx context.Context, input *struct{ Body housekeeping.Retention }) (housekeeping.Retention, error) {
	return input.Body, housekeeping.SetRetention(ctx, s.DB, input.Body)
}

// ErasureRequest names a person.
type ErasureRequest struct {
	Phone    string `json:"phone" minLength:"1" doc:"An operator gives it with its country code"`
	Merchant string `json:"merchant,omitempty" doc:"For an operator: only this merchant's data. The default is everybody's."`
}

func (s *server) erase(ctx context.Context, input *struct{ Body ErasureRequest }) (housekeeping.Erasure, error) {
	whose, err := s.narrowed(ctx, input.Body.Merchant)
	if err != nil {
		return housekeeping.Erasure{}, err
	}
	phone, err := s.parsePhone(ctx, input.Body.Phone)
	if err != nil {
		return housekeeping.Erasure{}, err
	}
	within := batch.Everything
	if whose != nil {
		within = batch.Scope{MerchantID: whose.ID}
	}
	return housekeeping.Erase(ctx, s.DB, within, phone)
}
