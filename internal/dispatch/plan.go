package dispatch

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/hours"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/optout"
	"github.com/volley/volley/sms"
)

// approvalPatience is short only for the turn that has read its batch just before an approval.
const approvalPatience = 30 * time.Second

// outgoing is a pending message that is due.
type outgoing struct {
	index int
	text  string
	// parts counts those that the carrier does not have yet.
	parts int
	// grant is the coupon's code that it is about to get.
	grant coupon.Grant
}

// plan is what becomes of a claimed slice's due messages. It rests on what was read after the claim: an
// opt-out or a change of hours that comes later makes the slice stale, and so fails the next mark.
type plan struct {
	*turn
	slice    *batch.Held
	composer *batch.Composer
	owner    merchant.Merchant
	router   channel.Router
	// closes is when the sending hours end for the first of those that wait.
	closes time.Time

	// waiting has the messages for each line.
	waiting  [][]outgoing
	withheld []batch.Change
}

func (t *turn) newPlan(ctx context.Context, slice *batch.Held) (p *plan, err error) {
	p = &plan{turn: t, slice: slice, waiting: make([][]outgoing, len(t.lines)), closes: hours.Never}
	if p.composer, err = t.batch.Composer(); err != nil {
		return nil, err
	} else if p.owner, err = merchant.Get(ctx, t.DB, t.batch.MerchantID); err != nil {
		return nil, err
	}
	p.router = channel.NewRouter(t.infos, p.owner, t.batch.Category, t.batch.Approvals)
	if !slices.ContainsFunc(p.router.Admitted, func(place int) bool { return t.lines[place].state() != shut }) {
		return nil, wait{waitChannel, time.Second}
	}
	due, err := p.due(ctx)
	p.route(due)
	return p, err
}

func (p *plan) withhold(index int, skip batch.Skip) {
	p.withheld = append(p.withheld, batch.Change{Index: index, Status: p.slice.Statuses[index].Withheld(skip.Reason, skip.Detail)})
}

// open returns the messages that are due, and whose people have not opted out or been erased.
func (p *plan) open(ctx context.Context, now time.Time) ([]int, error) {
	indexes, phones := make([]int, 0, len(p.slice.Statuses)), make([]sms.Number, 0, len(p.slice.Statuses))
	for index := range p.slice.Statuses {
		if status := &p.slice.Statuses[index]; status.State == batch.Pending && !status.NotBefore.After(now) {
			indexes, phones = append(indexes, index), append(phones, p.slice.Recipients[index].Phone)
		}
	}
	optedOut, err := optout.Among(ctx, p.DB, p.batch, p.router.Senders(p.owner.Sender), phones)
	return slices.DeleteFunc(indexes, func(index int) bool {
		switch phone := p.slice.Recipients[index].Phone; {
		case phone == 0:
			p.withhold(index, batch.Skip{Reason: batch.ReasonErased})
		case optedOut[phone]:
			p.withhold(index, optout.Skip)
		default:
			return false
		}
		return true
	}), err
}

// due composes the messages that may go now.
func (p *plan) due(ctx context.Context) ([]outgoing, error) {
	now := time.Now()
	indexes, err := p.open(ctx, now)
	if err == nil && p.batch.ForEach() {
		indexes, err = p.collectTexts(ctx, indexes)
	}
	if err != nil {
		return nil, err
	}
	clock, due := p.owner.Clock(now, p.batch.KeepsHours()), make([]outgoing, 0, len(indexes))
	for _, index := range indexes {
		recipient, status := p.slice.Recipients[index], &p.slice.Statuses[index]
		phone, window, text := recipient.Phone, clock.Next(recipient.Phone), p.composer.Text(recipient, status.Code)
		switch {
		case phone == 0: // erased while its text was stored
		case !p.batch.Approved(recipient):
			p.slice.PutOff(index, now.Add(approvalPatience), batch.WaitApproval)
		case batch.TooLong(phone, text):
			p.withhold(index, batch.Skip{Reason: batch.ReasonTooLong, Detail: batch.TooLongDetail})
		case !window.Opens.After(now):
			due = append(due, outgoing{index: index, text: text, parts: sms.CountParts(phone, text) - status.Taken.Len()})
			if window.Closes.Before(p.closes) {
				p.closes = window.Closes
			}
		case p.batch.ExpiresBy(window.Opens):
			p.withhold(index, batch.ExpiresOvernight)
		default:
			p.slice.PutOff(index, window.Opens, waitHours)
		}
	}
	return due, nil
}

// route gives each message its line. A held line gets one as a probe.
func (p *plan) route(due []outgoing) {
	states := make([]lineState, len(p.lines))
	for place, l := range p.lines {
		states[place] = l.state()
	}
	if slices.Contains(states, probing) { // so that one message which always fails cannot keep a channel held
		slices.SortStableFunc(due, func(a, b outgoing) int {
			return cmp.Compare(p.slice.Statuses[a.index].Attempts, p.slice.Statuses[b.index].Attempts)
		})
	}
	var stranded []int
	probes := false
	for i, m := range due {
		place := p.lineFor(m.index, states)
		if place < 0 {
			stranded = append(stranded, m.index)
			continue
		} else if p.waiting[place] == nil {
			p.waiting[place] = make([]outgoing, 0, len(due)-i)
		}
		if p.waiting[place] = append(p.waiting[place], m); states[place] == probing {
			states[place], probes = shut, true
		}
	}
	if probes { // the others follow at once if it gets through
		return
	}
	// A long batch looks less often, since it has to read each slice to do so.
	until := time.Now().Add(holdFor * time.Duration(max(p.batch.Total/100_000, 1)))
	for _, index := range stranded {
		p.slice.PutOff(index, until, waitChannel)
	}
}

// lineFor returns a line's place, or -1.
func (p *plan) lineFor(index int, states []lineState) int {
	phone, status := p.slice.Recipients[index].Phone, &p.slice.Statuses[index]
	usable := func(place int) bool { return states[place] != shut }
	isLast := func(place int) bool { return p.infos[place].Name == status.Channel }
	switch {
	case status.Taken != 0: // all parts take one channel
		return p.router.Pick(phone, func(place int) bool { return usable(place) && isLast(place) })
	case status.Reason == batch.ReasonCarrierError, status.Reason == waitChannel && status.Detail != "":
		if other := p.router.Pick(phone, func(place int) bool { return usable(place) && !isLast(place) }); other >= 0 {
			return other
		}
	}
	return p.router.Pick(phone, usable)
}
