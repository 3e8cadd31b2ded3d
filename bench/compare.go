package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const callRun = 1500 * time.Millisecond

// comparison holds medians of rates, and of their ratios.
type comparison struct{ ours, peer, ratio float64 }

func (c comparison) String() string {
	return fmt.Sprintf("%.0f against %.0f, median %.2fx", c.ours, c.peer, c.ratio)
}

// compare alternates between the peer, which is side 0, and Volley.
func (b *bench) compare(rateOf func(side int) (float64, error)) (comparison, error) {
	var rates [2][]float64
	var ratios []float64
	for run := range b.runs {
		for side := range rates {
			rate, err := rateOf(side)
			if err != nil {
				return comparison{}, err
			}
			rates[side] = append(rates[side], rate)
		}
		ratios = append(ratios, rates[1][run]/rates[0][run])
	}
	return comparison{median(rates[1]), median(rates[0]), median(ratios)}, nil
}

var lastPhone atomic.Int64

// callRate returns how many calls a second some callers make, each with a number that is new.
func (b *bench) callRate(ctx context.Context, callers int, call func(phone string) error) (float64, error) {
	if err := b.flushRedis(ctx); err != nil {
		return 0, err
	}
	var group errgroup.Group
	var over atomic.Bool
	first, began := lastPhone.Load(), time.Now()
	time.AfterFunc(callRun, func() { over.Store(true) })
	for range callers {
		group.Go(func() (err error) {
			for err == nil && !over.Load() {
				err = call(strconv.FormatInt(8613800000000+lastPhone.Add(1), 10))
			}
			return err
		})
	}
	err := group.Wait()
	return float64(lastPhone.Load()-first) / time.Since(began).Seconds(), err
}
