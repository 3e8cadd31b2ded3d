package campaign

import (
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/hours"
	"github.com/volley/volley/internal/merchant"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/optout"
	"github.com/volley/volley/internal/policy"
	"github.com/volley/volley/sms"
)

const (
	rehearsalGroup = 1000
	// mostCounted bounds the work for one row. A number's messages are counted no further.
	mostCounted = 1000
)

// Previewer tells what a request would do. It stores and charges nothing.
type Previewer struct {
	DB     *sqlx.DB
	Policy *policy.Policy
}

// rehearsal takes a list through the checks at the door, and then through those before a send.
type rehearsal struct {
	Previewer
	header   *batch.Header
	rows     iter.Seq2[batch.Judged, error]
	forecast *policy.Forecast
	router   channel.Router
	senders  []string
	start    time.Time
	clock    *hours.Clock
	// lastToOpen is a number whose sending hours begin last, at lastOpening.
	lastToOpen  sms.Number
	lastOpening time.Time
	// sentTo has a number once for each message that it would get.
	sentTo batch.SeenSet
	// codes is nil without a coupon.
	codes *CouponOutlook
}

type rehearsed struct {
	batch.Recipient
	text string
}

func (p Previewer) rehearse(ctx context.Context, request batch.Request) (*rehearsal, error) {
	h, rows, err := batch.Rehearse(request)
	if err != nil {
		return nil, err
	}
	owner, ownerErr := merchant.Get(ctx, p.DB, h.MerchantID)
	channels, err := channel.Current(ctx, p.DB)
	router, start := channel.NewRouter(channels, owner, h.Category, h.Approvals), time.Now().Add(h.Delay())
	return &rehearsal{
		Previewer: p, header: h, rows: rows, forecast: p.Policy.Forecast(h.MerchantID, policy.SendingOf(h), h.Delay()),
		router: router, senders: router.Senders(owner.Sender), start: start, clock: owner.Clock(start, h.KeepsHours()),
	}, errors.Join(ownerErr, err)
}

// run gives take each row, in the list's order.
func (r *rehearsal) run(ctx context.Context, take func(rehearsed) error) error {
	group := make([]rehearsed, 0, rehearsalGroup)
	flush := func() error {
		err := r.screen(ctx, group)
		for i := 0; i < len(group) && err == nil; i++ {
			err = take(group[i])
		}
		group = group[:0]
		return err
	}
	for row, err := range r.rows {
		if err != nil {
			return err
		}
		row.Values = slices.Clone(row.Values)
		if group = append(group, rehearsed{row.Recipient, string(row.Text)}); len(group) == rehearsalGroup {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

// screen skips the rows that a worker would.
func (r *rehearsal) screen(ctx context.Context, group []rehearsed) error {
	var open []*rehearsed
	var phones []sms.Number
	for i := range group {
		if group[i].Skip == nil {
			open, phones = append(open, &group[i]), append(phones, group[i].Phone)
		}
	}
	optedOut, err := optout.Among(ctx, r.DB, r.header, r.senders, phones)
	if err != nil {
		return err
	}
	rooms, err := r.forecast.RoomOf(ctx, phones)
	if err != nil {
		return err
	}
	var book *coupon.Book
	if r.header.IssuesCodes() {
		if book, err = coupon.Open(ctx, r.DB, r.header.MerchantID, *r.header.CouponID, phones); err != nil {
			return err
		} else if r.codes == nil {
			r.codes = &CouponOutlook{Remaining: book.Remaining}
		}
	}
	for i, row := range open {
		switch opens := r.clock.Next(row.Phone).Opens; {
		case optedOut[row.Phone]:
			row.Skip = &optout.Skip
		case r.header.ExpiresBy(opens):
			row.Skip = &batch.ExpiresOvernight
		default:
			if row.Skip = r.admit(row, rooms[i], book); row.Skip == nil && opens.After(r.lastOpening) {
				r.lastToOpen, r.lastOpening = row.Phone, opens
			}
		}
	}
	return nil
}

// admit counts a message against its number's cap and the coupon, or says why it is skipped.
func (r *rehearsal) admit(row *rehearsed, room policy.Room, book *coupon.Book) *batch.Skip {
	phone := row.Phone
	earlier, needsCode := r.earlierTo(phone), book != nil && row.Code == 0
	capped := room.Rule != nil && int64(earlier) >= room.Messages
	switch {
	case needsCode && earlier >= book.Room(phone):
		return &batch.Skip{Reason: coupon.ErrAlreadyClaimed.Code, Detail: coupon.ErrAlreadyClaimed.Message}
	case needsCode && r.codes.Needed >= r.codes.Remaining:
		if !capped {
			r.codes.Needed, r.codes.Shortage = r.codes.Needed+1, r.codes.Shortage+1
		}
		return &batch.Skip{Reason: coupon.ErrSoldOut.Code, Detail: coupon.ErrSoldOut.Message}
	case capped:
		return &batch.Skip{Reason: batch.ReasonCapped, Detail: policy.CappedDetail(room.Rule)}
	case needsCode:
		r.codes.Needed++
	}
	if r.mayRepeat() {
		r.sentTo.Add(phone, binary.AppendUvarint(nil, uint64(earlier)))
	}
	return nil
}

// mayRepeat reports whether the list can have two messages for one number.
func (r *rehearsal) mayRepeat() bool {
	return r.header.Category != batch.Marketing && len(r.header.Variables) > 0
}

// earlierTo counts the messages that the rows so far would send a number.
func (r *rehearsal) earlierTo(phone sms.Number) (count int) {
	var nth [binary.MaxVarintLen64]byte
	for r.mayRepeat() && count < mostCounted && r.sentTo.Has(phone, binary.AppendUvarint(nth[:0], uint64(count))) {
		count++
	}
	return count
}
