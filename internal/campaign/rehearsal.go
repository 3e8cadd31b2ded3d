package campaign

import (
	"context"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/optout"
	"github.com/volley/volley/internal/policy"
	"github.com/volley/volley/sms"
)

const (
	rehearsalGroup = 1000
	// mostCounted bounds the work for one row. A list is not held against a larger room.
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
	// sentTo has a number once for each message that it would get.
	sentTo batch.SeenSet
}

type rehearsed struct {
	batch.Recipient
	text string
}

func (p Previewer) rehearse(request batch.Request) (*rehearsal, error) {
	h, rows, err := batch.Rehearse(request)
	if err != nil {
		return nil, err
	}
	return &rehearsal{Previewer: p, header: h, rows: rows, forecast: p.forecastFor(h)}, nil
}

func (p Previewer) forecastFor(h *batch.Header) *policy.Forecast {
	return p.Policy.Forecast(h.MerchantID, policy.SendingOf(h), h.Delay())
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
func (r *rehearsal) screen(ctx context.Context, group []rehearsed) (err error) {
	var open []*rehearsed
	var phones []sms.Number
	for i := range group {
		if group[i].Skip == nil {
			open, phones = append(open, &group[i]), append(phones, group[i].Phone)
		}
	}
	var optedOut map[sms.Number]bool
	if r.header.Category == batch.Marketing {
		if optedOut, err = optout.Among(ctx, r.DB, r.header.MerchantID, phones); err != nil {
			return err
		}
	}
	rooms, err := r.forecast.RoomOf(ctx, phones)
	if err != nil {
		return err
	}
	for i, row := range open {
		if optedOut[row.Phone] {
			row.Skip = &batch.Skip{Reason: batch.ReasonOptedOut, Detail: optout.Detail}
		} else if rooms[i].Rule != nil && !r.takeRoom(row.Phone, rooms[i].Messages) {
			row.Skip = &batch.Skip{Reason: batch.ReasonCapped, Detail: policy.CappedDetail(rooms[i].Rule)}
		}
	}
	return nil
}

// takeRoom counts one more message to a number, unless the list has used its room up.
func (r *rehearsal) takeRoom(phone sms.Number, room int64) bool {
	if oneEach := r.header.Category == batch.Marketing || len(r.header.Variables) == 0; oneEach || room > mostCounted {
		return room > 0
	}
	var nth [8]byte
	for n := range uint64(room) {
		if binary.BigEndian.PutUint64(nth[:], n); r.sentTo.Add(phone, nth[:]) {
			return true
		}
	}
	return false
}
