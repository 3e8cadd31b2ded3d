// Package pulse counts what the fleet does, by the ten seconds, for the console's charts and for alerts.
package pulse

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/postgres"
)

// Step is the length of one sample.
const Step = 10 * time.Second

// Fleet stands for all merchants.
var Fleet = uuid.Nil

// The series. One that ends in a colon is followed by a name.
const (
	// Answer has a carrier's outcome.
	Answer = "answer:"
	// Delivered and Undelivered have a channel.
	Delivered   = "delivered:"
	Undelivered = "undelivered:"
	// Refusal has a rule.
	Refusal = "refusal:"
	// Generation has a source, or failed.
	Generation = "generation:"
	AICost     = "ai_cost"
	// Backlog is a level, where the others are counts.
	Backlog = "backlog"
)

type key struct {
	merchantID uuid.UUID
	series     string
	// step is when the sample's step began, in Unix seconds. A count belongs to the step in which
	// it was made, not to the one in which it is stored.
	step int64
}

func currentStep() int64 { return time.Now().Truncate(Step).Unix() }

// Recorder is one node's counts since it last stored them. Its zero value works.
type Recorder struct {
	mu      sync.Mutex
	pending map[key]float64
	// recent is for the node's own log.
	recent map[string]float64
}

// Add counts for a merchant and for the [Fleet], or for that alone.
func (r *Recorder) Add(merchantID uuid.UUID, series string, amount float64) {
	if amount == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pending == nil {
		r.pending = map[key]float64{}
	}
	if r.recent == nil {
		r.recent = map[string]float64{}
	}
	r.recent[series] += amount
	step := currentStep()
	if r.pending[key{Fleet, series, step}] += amount; merchantID != Fleet {
		r.pending[key{merchantID, series, step}] += amount
	}
}

// Recent returns what the node has counted since the last call.
func (r *Recorder) Recent() Totals {
	r.mu.Lock()
	defer r.mu.Unlock()
	recent := r.recent
	r.recent = nil
	return recent
}

// Flush stores the counts. Those that it cannot are lost, and leave a gap in a chart.
func (r *Recorder) Flush(ctx context.Context, db sqlx.ExecerContext) error {
	r.mu.Lock()
	pending := r.pending
	r.pending = nil
	r.mu.Unlock()
	return store(ctx, db, pending, `samples.value + excluded.value`)
}

// SetLevels stores a level for each of some merchants, and their sum.
func SetLevels(ctx context.Context, db sqlx.ExecerContext, series string, levels map[uuid.UUID]float64) error {
	values, step := map[key]float64{}, currentStep()
	for merchantID, level := range levels {
		values[key{merchantID, series, step}] = level
		values[key{Fleet, series, step}] += level
	}
	return store(ctx, db, values, `excluded.value`)
}

func store(ctx context.Context, db sqlx.ExecerContext, values map[key]float64, merged string) error {
	if len(values) == 0 {
		return nil
	}
	var merchants, series pq.StringArray
	var steps pq.Int64Array
	var amounts pq.Float64Array
	// One order of locks for all nodes.
	for _, k := range slices.SortedFunc(maps.Keys(values), func(a, b key) int {
		return cmp.Or(slices.Compare(a.merchantID[:], b.merchantID[:]), cmp.Compare(a.step, b.step), strings.Compare(a.series, b.series))
	}) {
		merchants, series = append(merchants, k.merchantID.String()), append(series, k.series)
		steps, amounts = append(steps, k.step), append(amounts, values[k])
	}
	_, err := db.ExecContext(ctx, `
		INSERT INTO samples SELECT unnest($1::uuid[]), to_timestamp(unnest($2::bigint[])), unnest($3::text[]), unnest($4::float8[])
		ON CONFLICT (merchant_id, at, series) DO UPDATE SET value = `+merged, merchants, steps, series, amounts)
	return err
}

// Totals are sums by series.
type Totals map[string]float64

// Of adds up the series that start with a prefix.
func (t Totals) Of(prefix string) (sum float64) {
	for series, value := range t {
		if strings.HasPrefix(series, prefix) {
			sum += value
		}
	}
	return sum
}

// Chart is some series over a stretch of time that ends now.
type Chart struct {
	Start   time.Time            `json:"start"`
	Seconds int                  `json:"step_seconds"`
	Series  map[string][]float64 `json:"series" doc:"A count for each step, or for backlog the greatest level. The last step is not complete."`
}

// Totals sums each series from one step to before another.
func (c Chart) Totals(from, until int) Totals {
	totals := Totals{}
	for series, values := range c.Series {
		for _, value := range values[from:until] {
			totals[series] += value
		}
	}
	return totals
}

// Read returns a merchant's chart, or the [Fleet]'s, in so many steps of a multiple of [Step].
func Read(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, step time.Duration, steps int) (Chart, error) {
	c := Chart{Start: time.Now().UTC().Truncate(step).Add(-time.Duration(steps-1) * step), Seconds: int(step.Seconds()), Series: map[string][]float64{}}
	var rows []struct {
		Series string
		Place  int
		Value  float64
	}
	err := sqlx.SelectContext(ctx, db, &rows, `
		SELECT series, least(floor(extract(epoch FROM at - $2::timestamptz) / $3::int), $4::int - 1)::int AS place, CASE series WHEN $5 THEN max(value) ELSE sum(value) END AS value
		FROM samples WHERE merchant_id = $1 AND at >= $2 GROUP BY 1, 2`, merchantID, c.Start, c.Seconds, steps, Backlog)
	for _, row := range rows {
		if c.Series[row.Series] == nil {
			c.Series[row.Series] = make([]float64, steps)
		}
		c.Series[row.Series][row.Place] = row.Value
	}
	return c, err
}

// Prune deletes the samples of more than a day ago.
func Prune(ctx context.Context, db *sqlx.DB) error {
	return postgres.DeleteAllOld(ctx, db, "samples", "at", 25*time.Hour)
}
