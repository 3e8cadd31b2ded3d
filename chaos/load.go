package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/httpapi"
	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/sms"
)

// stream is one merchant's steady orders.
type stream struct {
	name string
	// merchant and fields are JSON members: of the merchant, and of each order.
	merchant, fields string
	size             int
	// every is the time between orders. Without it the next comes when one is nearly sent.
	every, expiresAfter time.Duration
	single              bool
	// waits is for one whose orders are meant to be held up.
	waits bool
	// excuses are the reasons for which a message may go unsent.
	excuses []string
	// before, if set, prepares an order, and returns further fields.
	before func(ctx context.Context, l *load, s *stream, phones []sms.Number) (string, error)

	client client
}

// The streams that the judge knows by name.
const (
	logins, small, thrifty = "login codes", "small batches", "over its quota"
	offers, night, coupons = "offers", "at night", "coupon batches"
)

// optedOut is how many of each offer's first recipients have opted out.
const optedOut = 20

func streams() []*stream {
	const notice, offer = `"category": "notification", "text": "Hi {{name}}"`, `"category": "marketing", "text": "Offer for {{name}}"`
	const anyHour = `"sending_hours": "any"`
	closed := "18:00-22:00" // hours that do not come within a run
	if (time.Now().UTC().Hour()+8)%24 >= 12 {
		closed = "07:00-11:00"
	}
	return []*stream{
		{name: "notices", fields: notice, size: 20_000},
		{name: "long notices", fields: `"category": "notification", "text": "Hi {{name}}, ` + strings.Repeat("long ", 20) + `"`, size: 2000},
		{name: offers, merchant: anyHour, fields: offer, size: 10_000, excuses: []string{batch.ReasonOptedOut}, before: optSomeOut},
		{
			name: coupons, merchant: anyHour, fields: `"category": "marketing", "text": "{{name}}: code {{coupon}}"`, size: 300, every: 5 * time.Second,
			excuses: []string{"sold_out"}, before: addCoupon,
		},
		{name: small, fields: notice, size: 10, every: time.Second},
		{name: logins, fields: `"category": "verification", "text": "Your code is 482913"`, size: 1, every: 100 * time.Millisecond, single: true},
		{name: "written", fields: `"category": "notification", "brief": "Tell {{name}} that the order has left", "review": "never"`, size: 10, every: 2 * time.Second, excuses: []string{"ai_failed"}},
		{
			name: thrifty, merchant: fmt.Sprintf(`"timezone": "Etc/GMT%+d"`, time.Now().UTC().Hour()-12), // where it is noon, so that no new day begins
			fields: notice, size: 2 * quotaStep, every: 3 * time.Second, expiresAfter: 15 * time.Second, waits: true, excuses: []string{batch.ReasonExpired}, before: raiseQuota,
		},
		{
			name: night, merchant: fmt.Sprintf(`"sending_hours": %q`, closed), fields: offer, size: 10, every: 5 * time.Second, expiresAfter: 15 * time.Second,
			waits: true, excuses: []string{batch.ReasonExpired},
		},
	}
}

// load is all that merchants ask of the world, and the record of what it accepted.
type load struct {
	*world
	operator client
	streams  []*stream
	claims   claims
	schedule plan
	quota    atomic.Int64
	serial   atomic.Int64
	rows     atomic.Int64

	stop    context.CancelFunc
	running sync.WaitGroup

	mu sync.Mutex
	// unsettled are those of the orders that have not been seen to end.
	orders, unsettled []*order
}

// startLoad calls abort at an answer that a merchant should never get.
func startLoad(ctx context.Context, w *world, abort func(error)) (l *load, err error) {
	l = &load{world: w, operator: client{w.roles[api], w.operatorKey}, streams: streams()}
	for _, s := range l.streams {
		if s.client, err = l.newMerchant(ctx, s.name, s.merchant); err != nil {
			return nil, err
		}
	}
	if l.claims.client, err = l.newMerchant(ctx, "claims", ""); err != nil {
		return nil, err
	} else if err := l.schedule.create(ctx, l); err != nil {
		return nil, err
	}

	// A step that has begun goes on to its answer, or the judge would not know of it.
	going, stop := context.WithCancel(ctx)
	l.stop = stop
	repeat := func(every time.Duration, step func() error) {
		l.running.Go(func() {
			for pause.For(going, every) == nil && going.Err() == nil {
				if err := step(); err != nil {
					abort(err)
				}
			}
		})
	}
	for _, s := range l.streams {
		repeat(s.every, func() error {
			o, err := l.place(ctx, s)
			if err == nil && s.every == 0 {
				err = o.awaitFewer(ctx, s.size/2)
			}
			return err
		})
	}
	repeat(250*time.Millisecond, func() error { return l.claims.rush(ctx, l) })
	return l, nil
}

func (l *load) newMerchant(ctx context.Context, name, fields string) (client, error) {
	body := strings.TrimSuffix(fmt.Sprintf(`"name": %q, "daily_quota": 1000000000, %s`, name, fields), ", ")
	merchant, err := call[httpapi.NewMerchant](ctx, l.operator, "POST /v1/merchants", "{"+body+"}")
	return l.operator.as(merchant.Secret), err
}

// newPhones returns numbers that nobody has had, in no order.
func (l *load) newPhones(count int) []sms.Number {
	phones, last := make([]sms.Number, count), l.serial.Add(int64(count))
	for i := range phones {
		phones[i] = sms.Number(86_138_0000_0000 + (last-int64(i))*61_803_399%1_0000_0000)
	}
	return phones
}

func recipients(phones []sms.Number) string {
	rows := make([]string, len(phones))
	for i, phone := range phones {
		rows[i] = fmt.Sprintf(`{"phone": "%s", "vars": {"name": "N%d"}}`, phone, phone%100_000)
	}
	return `"recipients": [` + strings.Join(rows, ",") + `]`
}

func (l *load) place(ctx context.Context, s *stream) (*order, error) {
	o := &order{stream: s, path: "/v1/batches", phones: l.newPhones(s.size)}
	members := []string{s.fields, recipients(o.phones)}
	if s.single {
		o.path, members[1] = "/v1/messages", fmt.Sprintf(`"phone": "%s"`, o.phones[0])
	}
	if s.before != nil {
		more, err := s.before(ctx, l, s, o.phones)
		if members = append(members, more); err != nil {
			return nil, err
		}
	}
	if s.expiresAfter > 0 {
		o.expiresAt = new(time.Now().Add(s.expiresAfter))
		members = append(members, fmt.Sprintf(`"expires_at": %q`, o.expiresAt.Format(time.RFC3339Nano)))
	}
	members = slices.DeleteFunc(members, func(member string) bool { return member == "" })
	accepted, err := call[struct{ ID string }](ctx, s.client, "POST "+o.path, "{"+strings.Join(members, ", ")+"}")
	if codeOf(err) == "invalid_time" { // it expired while no API answered
		return l.place(ctx, s)
	} else if err != nil {
		return nil, err
	}
	o.path, o.place, o.acceptedAt = o.path+"/"+accepted.ID, l.carrier.Stats().Parts, time.Now()
	l.keep(o)
	return o, nil
}

func (l *load) keep(o *order) {
	l.rows.Add(int64(len(o.phones)))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.orders, l.unsettled = append(l.orders, o), append(l.unsettled, o)
}

func (l *load) accepted() int { return int(l.rows.Load()) }

func optSomeOut(ctx context.Context, _ *load, s *stream, phones []sms.Number) (string, error) {
	var quoted []string
	for _, phone := range phones[:optedOut] {
		quoted = append(quoted, `"`+phone.String()+`"`)
	}
	_, err := call[json.RawMessage](ctx, s.client, "POST /v1/opt-outs/import", `{"phones": [`+strings.Join(quoted, ",")+`]}`)
	return "", err
}

const quotaStep = 100

// raiseQuota gives a merchant half of what it is about to ask for.
func raiseQuota(ctx context.Context, l *load, s *stream, _ []sms.Number) (string, error) {
	_, err := call[json.RawMessage](ctx, l.operator, "PATCH /v1/merchants/"+s.name, fmt.Sprintf(`{"daily_quota": %d}`, l.quota.Add(quotaStep)))
	return "", err
}
