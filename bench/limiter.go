package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"syscall"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/volley/volley/internal/redisclient"
	"github.com/volley/volley/limit"
)

// The phone is new at every call. The others are shared by all callers, and their
// window is so short that it is always at its full size of about 1,000 entries.
var benchRules = []limit.Rule{
	{Name: "phone", Limit: 3, Window: 10 * time.Minute},
	{Name: "merchant", Limit: 100_000_000, Window: time.Second},
	{Name: "ip", Limit: 100_000_000, Window: time.Second},
	{Name: "global", Limit: 100_000_000, Window: time.Second},
}

// check decides one call against the first so many rules, and fails unless Redis allowed it.
type check func(ctx context.Context, phone string, rules int) error

var errNotAllowed = errors.New("a call was refused, or not decided by Redis")

func ourCheck(limiter *limit.Limiter) check {
	return func(ctx context.Context, phone string, rules int) error {
		hits := make([]limit.Hit, rules)
		for i := range hits {
			hits[i] = limit.Hit{Rule: benchRules[i], Value: "shared"}
		}
		hits[0].Value = phone
		decision, err := limiter.Allow(ctx, hits...)
		if err == nil && (!decision.Allowed || decision.Local) {
			return errNotAllowed
		}
		return err
	}
}

func peerCheck(limiter *redis_rate.Limiter) check {
	return func(ctx context.Context, phone string, rules int) error {
		for i, rule := range benchRules[:rules] {
			key := rule.Name
			if i == 0 {
				key += ":" + phone
			}
			result, err := limiter.Allow(ctx, key, redis_rate.Limit{Rate: int(rule.Limit), Burst: int(rule.Limit), Period: rule.Window})
			if err != nil {
				return err
			} else if result.Allowed == 0 {
				return errNotAllowed
			}
		}
		return nil
	}
}

func (b *bench) limiter(ctx context.Context) error {
	fmt.Println("\nThe limiter, in decisions a second, beside redis_rate")
	client, err := redisclient.Open(b.stack.Redis[0].URL)
	if err != nil {
		return err
	}
	defer client.Close()
	options, err := redis.ParseURL(b.stack.Redis[0].URL + "?pool_size=64")
	if err != nil {
		return err
	}
	peerClient := redis.NewClient(options)
	defer peerClient.Close()
	limiter := limit.New(client, limit.Config{Logger: slog.New(slog.DiscardHandler)})
	defer limiter.Close()
	sides := [2]check{peerCheck(redis_rate.NewLimiter(peerClient)), ourCheck(limiter)}

	for _, test := range []struct {
		callers, rules int
		target         float64
	}{{64, 1, 2}, {64, 4, 4}, {1, 1, 0.9}, {1, 4, 0.9}} {
		c, err := b.compare(func(side int) (float64, error) {
			return b.callRate(ctx, test.callers, func(phone string) error { return sides[side](ctx, phone, test.rules) })
		})
		if err != nil {
			return err
		}
		b.judge(c.ratio >= test.target, "%d callers, %d limits: %s, against a target of %.1fx", test.callers, test.rules, c, test.target)
	}
	return b.frozenRedis(ctx, limiter)
}

func (b *bench) frozenRedis(ctx context.Context, limiter *limit.Limiter) error {
	if err := b.stack.Redis[0].Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	var callers errgroup.Group
	began := time.Now()
	for range 64 {
		callers.Go(func() error {
			_, err := limiter.Allow(ctx, limit.Hit{Rule: benchRules[1]})
			return err
		})
	}
	err := callers.Wait()
	slowest := time.Since(began)
	b.judge(slowest <= 250*time.Millisecond, "with Redis frozen, the slowest of 64 callers waited %d ms, against a target of 250", slowest.Milliseconds())
	return errors.Join(err, b.stack.Redis[0].Signal(syscall.SIGCONT))
}
