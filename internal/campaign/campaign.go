// Package campaign joins the nouns around a batch before and after it is sent: it
// turns what a merchant asks for into a request, and previews, tests and exports it.
package campaign

import (
	"cmp"
	"context"
	"iter"
	"strings"

	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/wordlist"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/audience"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/template"
	"github.com/volley/volley/sms"
)

// Spec is what a merchant says about a batch, beside its list.
type Spec struct {
	batch.Fields
	Template string `json:"template,omitempty" doc:"In place of text: a stored template's name"`
	Audience string `json:"audience,omitempty" doc:"In place of the list: a saved audience's name"`
}

// Sender is a merchant with the bans and the word lists in force.
type Sender struct {
	merchant.Merchant
	Banned func(sms.Number) bool
	Words  wordlist.Screen
}

// Parser reads numbers from a region, or else from the merchant's.
func (s Sender) Parser(region string) (*sms.Parser, error) {
	return NumberParser(cmp.Or(region, s.Region))
}

// NumberParser is [sms.NewParser] for a region that a caller has named.
func NumberParser(region string) (*sms.Parser, error) {
	parser, err := sms.NewParser(region)
	if err != nil {
		return nil, fault.Invalid.New("invalid_region", "%v", err)
	}
	return parser, nil
}

// Request looks up what a spec names. Without an audience, the caller adds the list. An
// audience is read through db, which for a batch has to be the transaction that stores it.
func (s Sender) Request(ctx context.Context, db sqlx.QueryerContext, spec Spec) (request batch.Request, err error) {
	if request, err = s.Resolve(ctx, db, spec); err == nil {
		err = s.Route(ctx, db, &request)
	}
	return request, err
}

// Route tells a request what the workers can send, and refuses one that no channel carries.
func (s Sender) Route(ctx context.Context, db sqlx.QueryerContext, request *batch.Request) error {
	channels, err := channel.Current(ctx, db)
	if err != nil || len(channels) == 0 || !request.Category.Valid() { // a bad category has an error of its own
		return err
	}
	router := channel.NewRouter(channels, s.Merchant, request.Category, request.Approvals)
	if len(router.Admitted) == 0 {
		return fault.Invalid.New(batch.ReasonNoChannel, "%s", router.Refusal())
	}
	for _, place := range router.Admitted {
		if err := checkApproval(request, &channels[place]); err != nil {
			return err
		}
	}
	request.Sandbox, request.Routable = &channels[0].Sandbox, func(phone sms.Number) bool { return router.Pick(phone, channel.Any) >= 0 }
	return nil
}

// checkApproval refuses what a carrier that sends only its own copy of a template would not send as it is shown.
func checkApproval(request *batch.Request, info *sms.Info) error {
	switch {
	case !info.TemplatesOnly:
	case request.Signature == "" && request.Approvals[info.Name].SignName == "":
		return fault.Invalid.New("invalid_text", "the channel %s needs a sign name: give the template's approval one, or have the operator set your signature", info.Name)
	case !info.AddsNotice && !strings.HasSuffix(request.Wrap(request.Category, 0, request.Text), request.Text):
		return fault.Invalid.New("invalid_text", "no opt-out notice can be added on the channel %s: have the template approved with one, and store it so", info.Name)
	}
	return nil
}

// Resolve is [Sender.Request] without the look at the channels. For a spec that names nothing it runs no SQL.
func (s Sender) Resolve(ctx context.Context, db sqlx.QueryerContext, spec Spec) (request batch.Request, err error) {
	request = batch.Request{Fields: spec.Fields, MerchantID: s.ID, Dressing: batch.NewDressing(s.Name, s.Signature, s.Notice), Banned: s.Banned}
	if len(s.Words) > 0 {
		request.Sensitive = s.Words.Find
	}
	if spec.Brief != "" {
		brief := copywriter.Request{Brief: spec.Brief, Industry: spec.Industry, Campaign: copywriter.Campaign{MaxParts: spec.MaxParts}}
		if err := brief.Check(s.Words); err != nil {
			return request, err
		}
	}
	if request.Numbers, err = s.Parser(spec.Region); err != nil {
		return request, err
	}
	if spec.Template != "" {
		if spec.Text != "" || spec.Brief != "" {
			return request, fault.Invalid.New("invalid_text", "give one of text, template and brief")
		}
		stored, err := template.Shelf.Get(ctx, db, s.ID, spec.Template)
		if err != nil {
			return request, unknown(err, "template", spec.Template)
		}
		request.Text, request.Approvals = stored.Content.Text, stored.Content.Channels
	}
	if spec.CouponID != nil {
		c, err := coupon.Get(ctx, db, s.ID, *spec.CouponID)
		if err != nil {
			return request, unknown(err, "coupon", spec.CouponID.String())
		} else if c.EndedBy(*cmp.Or(spec.SendAt, &c.ReadAt)) {
			return request, fault.Invalid.New(coupon.ErrEnded.Code, "the coupon ends before the batch would start")
		}
	}
	if spec.Audience != "" {
		saved, err := audience.Shelf.Get(ctx, db, s.ID, spec.Audience)
		if err != nil {
			return request, unknown(err, "audience", spec.Audience)
		}
		request.List, request.ListInTx = saved.Content.List(ctx, db, s.ID, spec.Category), true
	}
	return request, nil
}

// unknown tells a bad name in a body from a missing page.
func unknown(err error, noun, name string) error {
	if fault.IsMissing(err) {
		return fault.Invalid.New("unknown_"+noun, "you have no %s %.100q", noun, name)
	}
	return err
}

// AsTest turns a request into one that sends its first text to the merchant's own numbers, now.
func (s Sender) AsTest(request batch.Request) (batch.Request, error) {
	if len(s.TestPhones) == 0 {
		return request, fault.Invalid.New("no_test_phones", "you have no test numbers: an operator registers them with volley merchant update --test-phones")
	} else if request.Brief != "" {
		return request, fault.Invalid.New("invalid_text", "a brief gives another text each time, so a test would show nothing: give the text")
	}
	_, rows, err := batch.Rehearse(request)
	if err != nil {
		return request, err
	}
	row, err := FirstReachable(rows)
	request.Test, request.SendAt, request.ExpiresAt = true, nil, nil
	request.List = func([]string) list.Rows {
		return list.Yielding(func(yield func(list.Row) bool) error {
			for i, phone := range s.TestPhones {
				if !yield(list.Row{Line: i + 1, Phone: phone, Values: row.Values}) {
					break
				}
			}
			return nil
		})
	}
	return request, err
}

// FirstReachable returns the first row that is not skipped, or says why there is none.
func FirstReachable(rows iter.Seq2[batch.Judged, error]) (batch.Recipient, error) {
	var last batch.Recipient
	for row, err := range rows {
		if last = row.Recipient; err != nil || row.Skip == nil {
			return last, err
		}
	}
	return last, fault.Invalid.New("no_recipients", "every row would be skipped; for line %d: %s", last.Line, last.Skip.Detail)
}
