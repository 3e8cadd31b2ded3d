package main

import (
	"context"
	"fmt"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/redisclient"
	"github.com/volley/volley/lock"
)

func (b *bench) locks(ctx context.Context) error {
	fmt.Println("\nLock and unlock on three nodes, each call on a name of its own, beside redsync")
	var nodes []redis.UniversalClient
	var pools []redsyncredis.Pool
	for _, server := range b.stack.Redis {
		ours, err := redisclient.Open(server.URL)
		if err != nil {
			return err
		}
		defer ours.Close()
		options, err := redis.ParseURL(server.URL + "?pool_size=64")
		if err != nil {
			return err
		}
		peers := redis.NewClient(options)
		defer peers.Close()
		nodes, pools = append(nodes, ours), append(pools, goredis.NewPool(peers))
	}
	locker, peer := lock.New(nodes, lock.Config{}), redsync.New(pools...)
	defer locker.Close()
	sides := [2]func(name string) error{
		func(name string) error {
			mutex := peer.NewMutex(name)
			if err := mutex.LockContext(ctx); err != nil {
				return err
			}
			_, err := mutex.UnlockContext(ctx)
			return err
		},
		func(name string) error { return locker.Do(ctx, name, func(context.Context) error { return nil }) },
	}
	for _, test := range []struct {
		callers int
		target  float64
	}{{64, 2}, {1, 0.9}} {
		c, err := b.compare(func(side int) (float64, error) { return b.callRate(ctx, test.callers, sides[side]) })
		if err != nil {
			return err
		}
		b.judge(c.ratio >= test.target, "%d callers: %s, against a target of %.1fx", test.callers, c, test.target)
		if test.callers == 1 {
			fmt.Printf("  a lone caller's mean: %.0f µs, against %.0f µs\n", 1e6/c.ours, 1e6/c.peer)
		}
	}
	return nil
}
