package monitor

import (
	"testing"

	"github.com/volley/volley/internal/pulse"
)

func TestTrafficIsJudgedAgainstTheHour(t *testing.T) {
	// Each series has a count a minute, and another for its last minutes.
	type counts struct {
		usual, late float64
		minutes     int
	}
	const refusals, delivered, undelivered = pulse.Refusal + "r", pulse.Delivered + "c", pulse.Undelivered + "c"
	for _, c := range []struct {
		want   string
		series map[string]counts
	}{
		{"refusal_surge", map[string]counts{refusals: {30, 120, 1}}},
		{"", map[string]counts{refusals: {500, 600, 1}}},
		{"", map[string]counts{refusals: {0, 60, 1}}},
		{"ai_degraded", map[string]counts{pulse.Generation + "primary": {10, 6, 5}, pulse.Generation + "template": {0, 3, 5}}},
		{"", map[string]counts{pulse.Generation + "primary": {100, 100, 5}, pulse.Generation + "backup": {0, 3, 5}}},
		{"unknown_rising", map[string]counts{pulse.Answer + "accepted": {100, 100, 5}, pulse.Answer + "unknown": {0, 3, 5}}},
		{"", map[string]counts{pulse.Answer + "accepted": {1000, 1000, 5}, pulse.Answer + "unknown": {0, 3, 5}}},
		{"delivery_falling", map[string]counts{delivered: {98, 80, 15}, undelivered: {2, 20, 15}}},
		{"delivery_falling", map[string]counts{delivered: {0, 6, 15}, undelivered: {0, 4, 15}}},
		{"", map[string]counts{delivered: {80, 80, 15}, undelivered: {20, 20, 15}}},
		{"", map[string]counts{undelivered: {0, 1, 15}}},
	} {
		chart := pulse.Chart{Series: map[string][]float64{}}
		for name, n := range c.series {
			for step := range hour {
				count := n.usual
				if step >= hour-n.minutes*perMinute {
					count = n.late
				}
				chart.Series[name] = append(chart.Series[name], count/float64(perMinute))
			}
		}
		var found findings
		got := ""
		found.judgeTraffic(chart)
		for _, a := range found {
			got += a.Name
		}
		if got != c.want {
			t.Errorf("%v raised %q, want %q", c.series, got, c.want)
		}
	}
}
