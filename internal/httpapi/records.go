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

// Whose is the part of a request with which an operator names a merchant.
type Whose struct {
	Merchant string `query:"merchant" doc:"For an operator: an id or a name"`
}

// Days are a range of them.
type Days struct {
	From string `json:"from" query:"from" format:"date" doc:"The first day. The default is the first of the last day's month."`
	To   string `json:"to" query:"to" format:"date" doc:"The last day. The default is today."`
}

// settle fills in the defaults, and returns when the range begins and ends in a zone.
func (d *Days) settle(zone *time.Location) (from, until time.Time, err error) {
	d.To = cmp.Or(d.To, time.Now().In(zone).Format(time.DateOnly))
	d.From = cmp.Or(d.From, d.To[:len("2006-01-")]+"01")
	// huma has checked their form.
	from, _ = time.ParseInLocation(time.DateOnly, d.From, zone)
	last, _ := time.ParseInLocation(time.DateOnly, d.To, zone)
	if last.Before(from) || last.After(from.AddDate(1, 0, 0)) {
		err = fault.Invalid.New("invalid_time", "from must be on or before to, and at most a year before it")
	}
	return from, last.AddDate(0, 0, 1), err
}

type usageInput struct {
	Days
	Whose
	Timezone string `query:"timezone" doc:"Whose days count, such as the carrier's. The default is the merchant's, or for all merchants UTC."`
}

// Usage is what was sent in a range of days.
type Usage struct {
	Days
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
	answer := Usage{Days: input.Days, Timezone: zone.String()}
	if query.From, query.Until, err = answer.settle(zone); err != nil {
		return Usage{}, err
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
