package main

import (
	"context"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fakemodel"
	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/smpptest"
)

// books holds what the API says against the carrier's log.
type books struct {
	*verdict
	log map[sms.Number]entry
	// owed is how often the API says that each number was texted.
	owed map[sms.Number]bounds
	// overtaken has, for each order of a stream, how many parts the carrier got while it waited.
	overtaken map[string][]float64
	// partsBy counts those that the carrier took from each stream.
	partsBy map[string]int
}

// bounds has the least and the most for each part.
type bounds struct{ least, most [maxParts]uint16 }

func newBooks(v *verdict, log map[sms.Number]entry) *books {
	return &books{verdict: v, log: log, owed: map[sms.Number]bounds{}, overtaken: map[string][]float64{}, partsBy: map[string]int{}}
}

func judge(ctx context.Context, l *load, v *verdict) error {
	l.carrier.stop()
	l.carrier.fold()
	b := newBooks(v, l.carrier.entries)
	for _, o := range l.orders {
		// A receipt may still be on its way.
		awaitingReceipt := func(r row) bool { return r.state == batch.Sent && getsReceipt(r.phone.Digits()) }
		waiting, cancel := context.WithDeadline(ctx, o.acceptedAt.Add(patience))
		var rows []row
		var counts map[batch.State]int
		err := await(ctx, func() (_ bool, err error) {
			rows, counts, err = o.read(ctx)
			return !slices.ContainsFunc(rows, awaitingReceipt) || waiting.Err() != nil, err
		})
		if cancel(); err != nil {
			return err
		}
		b.enter(o, rows, counts)
	}
	b.close()
	b.judgeLimits(l.carrier.pace, int(l.quota.Load()))
	for _, roles := range l.roles {
		for _, r := range roles {
			v.judgeLog(r.name, r.wholeLog(), l.password)
		}
	}
	l.schedule.judge(v)
	return l.claims.judge(ctx, v)
}

var couponCode = regexp.MustCompile(`code (\w{12})`)

// enter takes what the API says of one order.
func (b *books) enter(o *order, rows []row, counts map[batch.State]int) {
	b.accepted += len(o.phones)
	listed, codes := map[batch.State]int{}, map[string]int{}
	for i, phone := range o.phones {
		if i >= len(rows) || rows[i].phone != phone {
			b.lost++
			b.breach(accountedFor, "%s does not have %s", o.path, phone)
			continue
		}
		listed[rows[i].state]++
		b.enterRow(o, rows[i], o.name == night || o.name == offers && i < optedOut)
		if code := couponCode.FindString(rows[i].text); o.name == coupons && b.log[phone].taken[0] > 0 {
			codes[code]++
		}
	}
	if len(rows) != len(o.phones) || slices.ContainsFunc(batch.States[:], func(state batch.State) bool { return listed[state] != counts[state] }) {
		b.breach(accountedFor, "%s counts %v, and lists %v in %d rows", o.path, counts, listed, len(rows))
	}
	if b.codes += len(codes); len(codes) > couponStock {
		b.breach(onceEach, "%s sent %d codes", o.path, len(codes))
	}
	for code, count := range codes {
		if count > 1 {
			b.breach(onceEach, "%s sent the %s to %d people", o.path, code, count)
		}
	}
	if first := b.log[o.phones[0]]; first.place > 0 {
		b.overtaken[o.name] = append(b.overtaken[o.name], float64(int(first.place)-o.place))
	}
}

func (b *books) enterRow(o *order, r row, forbidden bool) {
	e, owed := b.log[r.phone], b.owed[r.phone]
	_, parts := sms.Split(r.phone, r.text)
	texted := r.state == batch.Sent || r.state == batch.Delivered
	for part := range max(len(parts), 1) {
		// Of a long text that was given up, the carrier may have taken some parts.
		if texted || r.state == batch.Unknown || len(parts) > 1 && slices.Contains(e.taken[:], 0) {
			owed.most[part]++
		}
		if texted {
			owed.least[part]++
		}
		b.partsBy[o.name] += int(e.taken[part])
	}
	b.owed[r.phone] = owed

	switch {
	case texted:
		b.sent++
	case r.state == batch.Unknown:
		b.unknown++
	case r.state == batch.Pending, r.state == batch.Sending:
		b.lost++
		b.breach(accountedFor, "%s is still %s in %s", r.phone, r.state, o.path)
	case r.state == batch.Dead && e.errors >= 4, slices.Contains(o.excuses, r.reason) && (o.name != offers || forbidden):
		b.withheld++
	default:
		b.lost++
		b.breach(withinLimits, "%s is %s as %s in %s, after %d errors", r.phone, r.state, r.reason, o.path, e.errors)
	}
	if e.taken[0] == 0 {
		return
	}

	// What is handed over in time may be held up by a frozen worker or a silent link.
	late := o.expiresAt != nil && time.UnixMicro(e.at).After(o.expiresAt.Add(longestHold))
	switch {
	case forbidden || late || strings.Contains(r.text, nonsense):
		b.breach(safeByDefault, "%s of %q got %q", r.phone, o.name, r.text)
	case !o.single && texted && crc32.ChecksumIEEE(parts[0]) != e.text:
		b.breach(accountedFor, "%s did not get %q, but another text", r.phone, r.text)
	case r.state == batch.Sent && getsReceipt(r.phone.Digits()):
		b.breach(accountedFor, "the receipt for %s in %s was lost", r.phone, o.path)
	}
}

// close compares the two sides, when all orders have been entered.
func (b *books) close() {
	for phone, e := range b.log {
		most := b.owed[phone].most
		if extra := max(int(e.taken[0])-int(most[0]), int(e.taken[1])-int(most[1])); extra > 0 {
			b.duplicates += extra
			b.breach(neverTwice, "%s got its parts %v times, and the API accounts for %v", phone, e.taken, most)
		}
	}
	for phone, owed := range b.owed {
		taken := b.log[phone].taken
		if missing := max(int(owed.least[0])-int(taken[0]), int(owed.least[1])-int(taken[1])); missing > 0 {
			b.lost += missing
			b.breach(accountedFor, "%s is said to be sent, and the carrier does not have it", phone)
		}
	}
	if most := b.faults * sides * 2 * window; b.unknown > most {
		b.breach(neverTwice, "%d are unknown, where the faults explain %d", b.unknown, most)
	}
}

func (b *books) judgeLimits(pace paceMeter, quota int) {
	// A window for each worker may be held up on its way, and come at once.
	if b.lead = pace.worstLead / pace.rate; pace.worstLead > pace.rate/10+sides*window {
		b.breach(withinLimits, "at %s the carrier was %.0f parts ahead of the rate", pace.worstAt.Format(time.TimeOnly), pace.worstLead)
	}
	if b.partsBy[thrifty] > quota {
		b.breach(withinLimits, "%d parts went on a daily quota of %d", b.partsBy[thrifty], quota)
	}
	// In parts and not in seconds, so that a slow machine makes no difference; and of the
	// quickest quarter, since most of a run's orders meet a fault.
	for name, seconds := range map[string]float64{logins: 1, small: 3} {
		if waited := quantile(b.overtaken[name], 0.25); waited > seconds*pace.rate {
			b.breach(fairTurns, "%s waited for %.0f other parts as a rule", name, waited)
		}
	}
}

var (
	noise = regexp.MustCompile(`"(time|span_id)":"[^"]*"|[0-9a-f-]{32,}`)
	leak  = regexp.MustCompile(`138\d{8}|v[mo]k_|` + fakemodel.Key + `|:` + smpptest.Password)
)

func (v *verdict) judgeLog(role, log, password string) {
	if found := leak.FindString(noise.ReplaceAllString(log, "")); found != "" || strings.Contains(log, password) {
		v.breach(safeByDefault, "the log of %s holds a number or a secret: %q", role, found)
	}
}

func quantile(values []float64, share float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[int(share*float64(len(values)))]
}
