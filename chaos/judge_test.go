package main

import (
	"hash/crc32"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/schedule"
	"github.com/volley/volley/sms"
)

func wantBroken(t *testing.T, name string, v *verdict, want ...promise) {
	t.Helper()
	if got := slices.Sorted(maps.Keys(v.breaches)); !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", name, v.breaches, want)
	}
}

func TestTheJudgeHoldsTheAPIAgainstTheCarrier(t *testing.T) {
	const phone, text = sms.Number(8613800138001), "Hi"
	_, parts := sms.Split(phone, text)
	got := func(times uint16) entry {
		return entry{taken: [maxParts]uint16{times}, text: crc32.ChecksumIEEE(parts[0]), at: time.Now().UnixMicro()}
	}
	for name, test := range map[string]struct {
		stream    string
		state     batch.State
		log       entry
		expiresAt *time.Time
		want      []promise
	}{
		"sent once":             {state: batch.Sent, log: got(1)},
		"unknown and texted":    {state: batch.Unknown, log: got(1)},
		"unknown and not":       {state: batch.Unknown},
		"dead after four tries": {state: batch.Dead, log: entry{errors: 4}},
		"texted twice":          {state: batch.Sent, log: got(2), want: []promise{neverTwice}},
		"unknown and twice":     {state: batch.Unknown, log: got(2), want: []promise{neverTwice}},
		"only said to be sent":  {state: batch.Sent, want: []promise{accountedFor}},
		"another's text":        {state: batch.Sent, log: entry{taken: [maxParts]uint16{1}}, want: []promise{accountedFor}},
		"stuck":                 {state: batch.Pending, want: []promise{accountedFor}},
		"dead too soon":         {state: batch.Dead, log: entry{errors: 3}, want: []promise{withinLimits}},
		"at night":              {stream: night, state: batch.Sent, log: got(1), want: []promise{safeByDefault}},
		"after an opt-out":      {stream: offers, state: batch.Sent, log: got(1), want: []promise{safeByDefault}},
		"past its expiry":       {state: batch.Sent, log: got(1), expiresAt: new(time.Now().Add(-time.Minute)), want: []promise{safeByDefault}},
	} {
		b := newBooks(newVerdict(), map[sms.Number]entry{phone: test.log})
		o := &order{stream: &stream{name: test.stream}, phones: []sms.Number{phone}, expiresAt: test.expiresAt}
		b.faults = 1
		b.enter(o, []row{{phone: phone, state: test.state, text: text}}, map[batch.State]int{test.state: 1})
		b.close()
		wantBroken(t, name, b.verdict, test.want...)
	}
}

func TestTheJudgeSeesEachOtherBreach(t *testing.T) {
	now := time.Now()
	burst := paceMeter{rate: 100}
	for range 300 {
		burst.add(now)
	}
	for name, test := range map[string]struct {
		judge func(*books)
		want  promise
	}{
		"a missing row":      {func(b *books) { b.enter(&order{stream: &stream{}, phones: []sms.Number{1}}, nil, nil) }, accountedFor},
		"too many unknown":   {func(b *books) { b.unknown = 1; b.close() }, neverTwice},
		"a burst":            {func(b *books) { b.judgeLimits(burst, 0) }, withinLimits},
		"over the quota":     {func(b *books) { b.partsBy[thrifty] = 2; b.judgeLimits(paceMeter{rate: 1}, 1) }, withinLimits},
		"codes wait":         {func(b *books) { b.overtaken[logins] = []float64{500}; b.judgeLimits(paceMeter{rate: 100}, 0) }, fairTurns},
		"a slow recovery":    {func(b *books) { b.noteRound(catalogue(1)[:1], 31*time.Second) }, recovers},
		"a number in a log":  {func(b *books) { b.judgeLog(api, `{"error":"to 13800138000"}`, "password") }, safeByDefault},
		"an oversold coupon": {func(b *books) { b.judgeCoupon(coupon.Coupon{Stock: 1}, map[sms.Number][]string{1: {"A"}, 2: {"B"}}) }, onceEach},
		"a double run": {func(b *books) {
			(&plan{runs: []schedule.Run{{ScheduledFor: now}, {ScheduledFor: now}}, batches: 2}).judge(b.verdict)
		}, onceEach},
		"a leak": {func(b *books) { gauges{"MB": {samples: []float64{100, 200, 300}}}.judge(b.verdict, t.Output()) }, levelsOff},
	} {
		b := newBooks(newVerdict(), nil)
		test.judge(b)
		wantBroken(t, name, b.verdict, test.want)
	}
}
