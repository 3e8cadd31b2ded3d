package dispatch

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/copytask"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/jobs"
	"github.com/volley/volley/sms"
)

// Briefs are written by jobs of their own. A turn only orders them, and looks in for the texts.

func (t *turn) commission(brief string, phone sms.Number) copywriter.Commission {
	h := t.batch
	return copywriter.Commission{
		Request:    copywriter.Request{Brief: brief, Industry: h.Industry, Campaign: copywriter.Campaign{MaxParts: h.MaxParts}},
		MerchantID: h.MerchantID, Phone: phone, Category: h.Category, Region: h.Region, Coupon: h.CouponID != nil,
	}
}

func (t *turn) order(ctx context.Context, commissions map[int]copywriter.Commission) error {
	if len(commissions) == 0 {
		return nil
	}
	return postgres.InTx(ctx, t.DB, func(tx *sqlx.Tx) error { return copytask.Order(ctx, tx, t.batch.ID, true, commissions) })
}

// awaitText gets the batch its one text, which is stored before anything is sent.
func (t *turn) awaitText(ctx context.Context) error {
	const soon = 300 * time.Millisecond
	items, err := copytask.Items(ctx, t.DB, t.batch.ID, copytask.WholeBatch, 0, 1)
	switch {
	case err != nil:
		return err
	case items == nil:
		return cmp.Or[error](t.order(ctx, map[int]copywriter.Commission{copytask.WholeBatch: t.commission(t.batch.Brief, 0)}), wait{waitWriting, soon})
	case items[0].State == copytask.Pending && items[0].Reason == "":
		return wait{waitWriting, soon}
	case items[0].State == copytask.Pending:
		return wait{items[0].Reason, time.Second}
	case items[0].State == copytask.Done: // the item goes with the batch's end
		return t.batch.StoreText(ctx, t.DB, batch.Copy{Text: items[0].Text, Source: string(items[0].Source)})
	}
	return postgres.InTx(ctx, t.DB, func(tx *sqlx.Tx) error {
		return cmp.Or(batch.Fail(ctx, tx.Tx, t.batch.ID, jobs.Cause{Reason: batch.ReasonAIFailed, Detail: items[0].Detail}), copytask.Drop(ctx, tx, t.batch.ID))
	})
}

// collectTexts gives those of some recipients their own texts that are ready, and orders the rest. It returns those who have one.
func (p *plan) collectTexts(ctx context.Context, indexes []int) (written []int, err error) {
	first := p.slice.Position(0)
	items, err := copytask.Items(ctx, p.DB, p.batch.ID, first, first+len(p.slice.Statuses), len(p.slice.Statuses))
	if err != nil {
		return nil, err
	}
	known := map[int]copytask.Item{}
	for _, item := range items {
		known[item.Position-first] = item
	}
	texts, orders := map[int]batch.Copy{}, map[int]copywriter.Commission{}
	var taken []int64
	lookAgain := time.Now().Add(max(time.Second, time.Duration(p.batch.Total)*50*time.Microsecond))
	for _, index := range indexes {
		item, ordered := known[index]
		switch recipient := p.slice.Recipients[index]; {
		case p.batch.HasText(recipient):
			written = append(written, index)
		case !ordered:
			brief, err := p.batch.BriefFor(recipient)
			if err != nil {
				return nil, err
			}
			c := p.commission(brief, recipient.Phone)
			for _, value := range recipient.Values { // an order's number is the point of a notification, where an offer may only be inspired by a value
				if p.batch.Category != batch.Marketing && strings.ContainsAny(value, "0123456789") && strings.Contains(brief, value) {
					c.Exact = append(c.Exact, value)
				}
			}
			orders[first+index] = c
			fallthrough
		case item.State == copytask.Pending:
			p.slice.PutOff(index, lookAgain, cmp.Or(item.Reason, waitWriting))
			continue
		case item.State == copytask.Done:
			texts[index], written = batch.Copy{Text: item.Text, Source: string(item.Source)}, append(written, index)
		case item.State == copytask.Failed:
			p.withhold(index, batch.Skip{Reason: item.Reason, Detail: item.Detail})
		default:
			p.withheld = append(p.withheld, batch.Change{Index: index, Status: p.slice.Statuses[index].To(batch.Dead, batch.ReasonAIFailed, item.Detail)})
		}
		if ordered {
			taken = append(taken, int64(item.Position))
		}
	}
	if len(texts) > 0 {
		err = p.slice.StoreTexts(ctx, texts)
	}
	if err == nil && taken != nil {
		err = copytask.Drop(ctx, p.DB, p.batch.ID, taken...)
	}
	return written, cmp.Or(err, p.order(ctx, orders))
}

// finish ends the batch if nothing is left to send, and with it what was still being written for it.
func (t *turn) finish(ctx context.Context) (ended bool, err error) {
	if ended, err = t.batch.Finish(ctx, t.DB); ended && t.batch.Brief != "" {
		err = copytask.Drop(ctx, t.DB, t.batch.ID)
	}
	return ended, err
}
