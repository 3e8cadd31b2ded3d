package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/volley/volley/internal/pause"
)

const (
	recoveryLimit, recoveryLimitWiped = 30 * time.Second, time.Minute
	// longestHold outlasts the 10 s of a job's lease, and the sweep after it.
	longestHold = 14 * time.Second
)

// deck deals every fault once before any comes again.
type deck struct {
	dice        *rand.Rand
	kinds, left []fault
}

// deal returns up to count faults, each for another target.
func (d *deck) deal(count int) (hand []fault) {
	for len(hand) < count {
		if len(d.left) == 0 {
			d.left = slices.Clone(d.kinds)
			d.dice.Shuffle(len(d.left), func(i, j int) { d.left[i], d.left[j] = d.left[j], d.left[i] })
		}
		i := slices.IndexFunc(d.left, func(f fault) bool {
			return !slices.ContainsFunc(hand, func(dealt fault) bool { return dealt.target == f.target })
		})
		if i < 0 {
			break
		}
		hand, d.left = append(hand, d.left[i]), slices.Delete(d.left, i, i+1)
	}
	return hand
}

// strikeRounds strikes some faults together, waits until work moves again, and repeats.
func strikeRounds(ctx context.Context, l *load, v *verdict) error {
	chosen, err := regexp.Compile(l.only)
	if err != nil {
		return err
	}
	d := deck{dice: rand.New(rand.NewPCG(l.seed, 0))}
	if d.kinds = slices.DeleteFunc(catalogue(l.brokers), func(f fault) bool { return !chosen.MatchString(f.String()) }); len(d.kinds) == 0 {
		return fmt.Errorf("no fault's name matches %q", l.only)
	}
	if _, _, err := l.awaitMovement(ctx); err != nil {
		return err
	}
	for v.faults < l.faults {
		hand := d.deal(1 + d.dice.IntN(l.together))
		fmt.Printf("%s %v", time.Now().Format(time.TimeOnly), hand)
		if err := strike(ctx, l.world, hand, d.dice); err != nil {
			return err
		}
		fmt.Printf(" until %s", time.Now().Format(time.TimeOnly))
		took, last, err := l.awaitMovement(ctx)
		if err != nil {
			fmt.Println()
			return err
		}
		fmt.Printf(": moving after %.1f s, %s last; %d accepted\n", took.Seconds(), last, l.accepted())
		v.noteRound(hand, took)
		if l.lost != nil {
			if err := l.lost.start(ctx); err != nil {
				return err
			}
			l.lost = nil
		}
		// The messages are spread over the rounds.
		if err := await(ctx, func() (bool, error) { return l.accepted()*l.faults >= l.messages*v.faults, nil }); err != nil {
			return err
		}
	}
	return nil
}

func strike(ctx context.Context, w *world, hand []fault, dice *rand.Rand) error {
	// The blows fall within a second, and end together.
	length := 2*time.Second + time.Duration(dice.Int64N(int64(4*time.Second)))
	if slices.ContainsFunc(hand, func(f fault) bool { return f.outlastsLeases }) || dice.IntN(10) == 0 {
		length = longestHold
	}
	var blows errgroup.Group
	for _, f := range hand {
		b, delay := blow{world: w, ctx: ctx, target: f.target, pick: dice.IntN(1000), until: time.Now().Add(length)}, dice.Int64N(int64(time.Second))
		blows.Go(func() error {
			err := pause.For(ctx, time.Duration(delay))
			if err == nil {
				err = f.strike(b)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", f, err)
			}
			return nil
		})
	}
	if err := blows.Wait(); err != nil {
		return err
	}
	return w.checkAlive()
}
