package monitor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/alert"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/pulse"
	"github.com/volley/volley/internal/quota"
	"github.com/volley/volley/internal/schedule"
	"github.com/volley/volley/internal/telemetry"
	"github.com/volley/volley/jobs"
	"github.com/volley/volley/outbox"
)

const (
	lately = 5 * time.Minute
	// The chart that is judged has an hour, in samples.
	perMinute, hour = int(time.Minute / pulse.Step), int(time.Hour / pulse.Step)

	longLag         = time.Minute
	manyDeadLetters = 10
)

// findings collects alerts.
type findings []alert.Alert

func (f *findings) raise(name, subject, format string, args ...any) *alert.Alert {
	*f = append(*f, alert.Alert{Name: name, Subject: subject, Summary: fmt.Sprintf(format, args...)})
	return &(*f)[len(*f)-1]
}

// survey sets the fleet's gauges, and returns its alerts. The API nodes do so too, or nobody would tell of the schedulers' death.
func (m *Monitor) survey(ctx context.Context) ([]alert.Alert, error) {
	var f findings
	chart, err := pulse.Read(ctx, m.DB, pulse.Fleet, pulse.Step, hour)
	f.judgeTraffic(chart)
	return f, errors.Join(err, m.surveyQueues(ctx, &f), m.surveyMerchants(ctx, &f))
}

func (m *Monitor) surveyQueues(ctx context.Context, f *findings) error {
	queues, err := outbox.Measure(ctx, m.DB)
	if err != nil {
		return err
	}
	for _, name := range m.Queues {
		q := queues[name]
		telemetry.OutboxLag.WithLabelValues(name).Set(q.Lag.Seconds())
		for state, count := range map[string]int{"waiting": q.Waiting, "published": q.Published, "running": q.Running} {
			telemetry.QueueDepth.WithLabelValues(name, state).Set(float64(count))
		}
		if q.Lag > longLag {
			f.raise("outbox_lag", name, "a job has waited %s for a scheduler or a worker", q.Lag.Round(time.Second))
		}
	}
	letters, recent, err := jobs.CountDead(ctx, m.DB, lately, 100_000)
	if telemetry.DeadLetters.WithLabelValues().Set(float64(letters)); recent >= manyDeadLetters {
		f.raise("dead_letters_growing", "", "%d in five minutes; see volley dlq list", recent)
	}
	return err
}

func (m *Monitor) surveyMerchants(ctx context.Context, f *findings) error {
	backlogs, backlogErr := batch.Backlogs(ctx, m.DB)
	levels, total := map[uuid.UUID]float64{}, 0
	for _, b := range backlogs {
		levels[b.MerchantID], total = levels[b.MerchantID]+float64(b.Messages), total+b.Messages
	}
	telemetry.Backlog.WithLabelValues().Set(float64(total))

	warnings, quotaErr := quota.NearlySpent(ctx, m.DB)
	for _, w := range warnings {
		f.raise("quota_nearly_spent", w.Merchant, "%d of today's %d parts are used", w.Used, w.Limit).Quiet = 12 * time.Hour
	}
	missed, err := schedule.CountUnrun(ctx, m.DB, lately)
	if missed > 0 {
		f.raise("schedule_missed", "", "%d due times were missed, or failed, in five minutes", missed)
	}
	return errors.Join(backlogErr, quotaErr, err, pulse.SetLevels(ctx, m.DB, pulse.Backlog, levels))
}

// judgeTraffic holds the last minutes of an hour's chart against the rest.
func (f *findings) judgeTraffic(chart pulse.Chart) {
	last := func(minutes int) pulse.Totals { return chart.Totals(hour-minutes*perMinute, hour) }
	before := func(minutes int) pulse.Totals { return chart.Totals(0, hour-minutes*perMinute) }

	if refused, usual := last(1).Of(pulse.Refusal), before(1).Of(pulse.Refusal)/59; refused >= 100 && refused >= 3*usual {
		f.raise("refusal_surge", "", "%.0f refusals in a minute, against a usual %.0f; see volley rule refusals", refused, usual)
	}
	recent := last(5)
	all := recent.Of(pulse.Generation)
	if degraded := all - recent[pulse.Generation+"primary"]; degraded >= 10 && degraded >= all/5 {
		f.raise("ai_degraded", "", "%.0f of %.0f generations in five minutes were not the primary's", degraded, all)
	}
	if unknown, answers := recent[pulse.Answer+"unknown"], recent.Of(pulse.Answer); unknown >= 10 && unknown >= answers/100 {
		f.raise("unknown_rising", "", "%.0f of %.0f messages in five minutes got no answer", unknown, answers)
	}

	recent, earlier := last(15), before(15)
	for series, failed := range recent {
		name, isFailure := strings.CutPrefix(series, pulse.Undelivered)
		share := func(t pulse.Totals) float64 {
			return 100 * t[pulse.Delivered+name] / (t[pulse.Delivered+name] + t[series])
		}
		enough := func(t pulse.Totals) bool { return t[pulse.Delivered+name]+t[series] >= 100 }
		if isFailure && failed > 0 && enough(recent) && (share(recent) < 70 || enough(earlier) && share(recent) < share(earlier)-15) {
			f.raise("delivery_falling", name, "%.0f%% of a quarter of an hour's receipts say delivered", share(recent))
		}
	}
}
