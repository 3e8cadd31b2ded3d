package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"
)

// promise is one thing that a run has to show.
type promise string

const (
	accountedFor  promise = "1. Accepted means accounted for"
	neverTwice    promise = "2. Nobody is texted twice"
	withinLimits  promise = "3. Limits hold, and waiting is not failing"
	fairTurns     promise = "4. Nobody waits behind another's batch"
	recovers      promise = "5. Work moves again by itself"
	safeByDefault promise = "6. Safe by default"
	onceEach      promise = "Coupons and schedules: once each"
	levelsOff     promise = "A soak levels off"
)

// verdict is all that a run has found.
type verdict struct {
	faults, accepted, sent, withheld, duplicates, lost, unknown, runs, codes int
	// lead is the most seconds by which the carrier ran ahead of the rate.
	lead float64
	// recoveries has the times after each kind of fault.
	recoveries map[string][]time.Duration
	breaches   map[promise][]string
}

func newVerdict() *verdict {
	return &verdict{recoveries: map[string][]time.Duration{}, breaches: map[promise][]string{}}
}

func (v *verdict) breach(p promise, format string, args ...any) {
	v.breaches[p] = append(v.breaches[p], fmt.Sprintf(format, args...))
}

func (v *verdict) noteRound(hand []fault, recovery time.Duration) {
	limit := recoveryLimit
	for _, f := range hand {
		if v.recoveries[f.String()] = append(v.recoveries[f.String()], recovery); f.how == wiped {
			limit = recoveryLimitWiped
		}
	}
	if v.faults += len(hand); recovery > limit {
		v.breach(recovers, "%.1f s after %v", recovery.Seconds(), hand)
	}
}

// print returns an error if a promise was broken.
func (v *verdict) print(to io.Writer) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }
	var worst time.Duration
	if v.faults > 0 {
		line("\nfault\ttimes\tworst recovery")
	}
	for _, name := range slices.Sorted(maps.Keys(v.recoveries)) {
		times := v.recoveries[name]
		worst = max(worst, slices.Max(times))
		line("%s\t%d\t%.1f s", name, len(times), slices.Max(times).Seconds())
	}
	line("\nfaults\taccepted\tsent\twithheld\tduplicates\tlost\tunknown\tworst recovery\tlead over the rate\truns\tcodes")
	line("%d\t%d\t%d\t%d\t%d\t%d\t%d\t%.1f s\t%.0f ms\t%d\t%d\n",
		v.faults, v.accepted, v.sent, v.withheld, v.duplicates, v.lost, v.unknown, worst.Seconds(), 1000*v.lead, v.runs, v.codes)
	for _, p := range []promise{accountedFor, neverTwice, withinLimits, fairTurns, recovers, safeByDefault, onceEach, levelsOff} {
		if found := v.breaches[p]; len(found) > 0 {
			line("BROKEN %d times: %s", len(found), p)
			for _, breach := range found[:min(len(found), 8)] {
				line("    %s", breach)
			}
		} else if p != levelsOff || v.faults == 0 {
			line("held: %s", p)
		}
	}
	if err := table.Flush(); err != nil || len(v.breaches) == 0 {
		return err
	}
	return errors.New("a promise was broken")
}
