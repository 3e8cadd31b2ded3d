package console

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/pulse"
)

// chart is drawn in a box of 100 by 100.
type chart struct {
	Lines               []line
	Top, Middle         string
	From, Between, Till string
}

type line struct{ Label, Tone, Points, Figure string }

const mostLines = 6

// chartOf draws the largest of the series that start with a prefix, each multiplied by scale. figure sums one up.
func (v *visit) chartOf(data pulse.Chart, prefix string, scale float64, figure func([]float64) string) *chart {
	var names []string
	greatest, steps, totals := 0.0, 0, pulse.Totals{}
	for name, values := range data.Series {
		if steps = len(values); strings.HasPrefix(name, prefix) && slices.Max(values) > 0 {
			names, greatest, totals[name] = append(names, name), max(greatest, scale*slices.Max(values)), sum(values)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(totals[b], totals[a]), strings.Compare(a, b)) })
	top, layout := roundUp(greatest), "15:04"
	c := &chart{
		Top: decimal(top), Middle: decimal(top / 2), From: data.Start.In(v.zone).Format(layout), Till: time.Now().In(v.zone).Format(layout),
		Between: data.Start.Add(time.Since(data.Start) / 2).In(v.zone).Format(layout),
	}
	for i, name := range names[:min(len(names), mostLines)] {
		var points strings.Builder
		for step, value := range data.Series[name] {
			fmt.Fprintf(&points, "%.2f,%.2f ", 100*float64(step)/float64(steps-1), 100-100*scale*value/top)
		}
		label := name[strings.Index(name, ":")+1:]
		c.Lines = append(c.Lines, line{label, cmp.Or(tones[label], fmt.Sprint("hue", i)), points.String(), figure(data.Series[name])})
	}
	return c
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// roundUp returns the next of 1, 2, 4, 6, 10, 20 and so on, so that its half is round too.
func roundUp(n float64) float64 {
	if n <= 0 {
		return 2
	}
	unit := math.Pow(10, math.Floor(math.Log10(n)))
	steps := []float64{1, 2, 4, 6, 10}
	return unit * steps[max(slices.IndexFunc(steps, func(step float64) bool { return step*unit >= n*0.999 }), 0)]
}

// bar is a batch's messages by state, in a box 100 wide.
type bar struct{ Parts []barPart }

type barPart struct {
	State, Count string
	From, Width  float64
}

var barOrder = []batch.State{
	batch.Delivered, batch.Sent, batch.Undelivered, batch.Failed, batch.Dead, batch.Unknown, batch.Skipped, batch.Sending, batch.Pending,
}

func barOf(b batch.Batch) *bar {
	drawn, from := &bar{}, 0.0
	for _, state := range barOrder {
		if n := float64(b.Counts[state]); n > 0 {
			width := 100 * n / float64(b.Total)
			drawn.Parts, from = append(drawn.Parts, barPart{string(state), grouped(n), from, width}), from+width
		}
	}
	return drawn
}
