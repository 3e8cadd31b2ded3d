// Chaos runs Volley's built programs under load, breaks them and their servers at random, and
// then judges the promises from outside: by the carrier's own log, and the API.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	bin, only, logs         string
	seed                    uint64
	faults, messages        int
	together, rate, brokers int
	soak                    time.Duration
}

func main() {
	var o options
	flag.StringVar(&o.bin, "bin", "bin", "the folder of Volley's programs")
	flag.Uint64Var(&o.seed, "seed", 1, "chooses the faults, their order and their lengths")
	flag.IntVar(&o.faults, "faults", 40, "the least number of faults")
	flag.IntVar(&o.messages, "messages", 0, "the least number of messages")
	flag.IntVar(&o.together, "together", 6, "the most faults at one time")
	flag.StringVar(&o.only, "only", "", "a regular expression for the names of the faults to use")
	flag.IntVar(&o.rate, "rate", 10_000, "the channel's parts a second")
	flag.IntVar(&o.brokers, "brokers", 1, "the nodes of RabbitMQ; with several, its faults hit one")
	flag.DurationVar(&o.soak, "soak", 0, "run this long without faults, and judge whether the fleet levels off")
	flag.StringVar(&o.logs, "logs", "", "a folder in which to keep the roles' logs")
	flag.Parse()

	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := o.run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context) error {
	if o.together < 1 || o.rate < 1 || o.brokers < 1 {
		return errors.New("-together, -rate and -brokers must be above 0")
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	w, err := newWorld(ctx, o)
	defer w.close()
	if err != nil {
		return err
	}
	l, err := startLoad(ctx, w, abort)
	if err != nil {
		return err
	}

	v := newVerdict()
	if o.soak > 0 {
		err = soak(ctx, l, v, os.Stdout)
	} else {
		err = strikeRounds(ctx, l, v)
	}
	if err == nil {
		err = l.drain(ctx)
	}
	if err == nil {
		err = judge(ctx, l, v)
	}
	if err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	return v.print(os.Stdout)
}
