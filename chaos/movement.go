package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// patience is how long the run waits for work before it gives up.
const patience = 2 * time.Minute

// awaitMovement returns when every order that was open has moved, a new login code and a new small batch are
// through, a coupon has been claimed, and the schedule has reached the carrier. It names the last of them.
func (l *load) awaitMovement(ctx context.Context) (took time.Duration, last string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	began := time.Now()
	var waits errgroup.Group
	var mu sync.Mutex
	wait := func(name string, until func() error) {
		waits.Go(func() error {
			if err := until(); err != nil {
				return fmt.Errorf("%s did not move again: %w", name, err)
			}
			mu.Lock()
			defer mu.Unlock()
			took, last = time.Since(began), name
			return nil
		})
	}

	wait("the schedule", func() error { return l.schedule.awaitRun(ctx, l.carrier) })
	wait("claims", func() error { return l.claims.rush(ctx, l) })
	for _, s := range l.streams {
		if s.name == logins || s.name == small {
			wait("new "+s.name, func() error {
				o, err := l.place(ctx, s)
				if err != nil {
					return err
				}
				return o.awaitFewer(ctx, 1)
			})
		}
		if !s.waits {
			wait(s.name, func() error { return l.awaitOpenOrders(ctx, s) })
		}
	}
	err = waits.Wait()
	return took, last, err
}

// awaitOpenOrders returns when each of a stream's has moved.
func (l *load) awaitOpenOrders(ctx context.Context, s *stream) error {
	l.mu.Lock()
	orders := slices.DeleteFunc(slices.Clone(l.unsettled), func(o *order) bool { return o.stream != s })
	l.mu.Unlock()
	open := map[*order]int{}
	for _, o := range orders {
		count, err := o.open(ctx)
		if open[o] = count; err != nil {
			return err
		}
	}
	l.mu.Lock()
	l.unsettled = slices.DeleteFunc(l.unsettled, func(o *order) bool { count, looked := open[o]; return looked && count == 0 })
	l.mu.Unlock()
	for _, o := range orders {
		if open[o] == 0 {
			continue
		} else if err := o.awaitFewer(ctx, open[o]); err != nil {
			return fmt.Errorf("%s: %w", o.path, err)
		}
	}
	return nil
}

// drain ends the load, and waits for all that was accepted. What stays open is left to the judge.
func (l *load) drain(ctx context.Context) error {
	l.stop()
	l.running.Wait()
	if err := l.schedule.end(ctx, l); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, o := range l.unsettled {
		if err := o.awaitFewer(waiting, 1); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	return l.checkAlive()
}
