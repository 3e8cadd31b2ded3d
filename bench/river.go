package main

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// River is fastest with these. From 1,000 to 10,000 workers, 1 to 20 ms of
// cooldown and 4 to 16 connections, no other choice did better.
const (
	riverWorkers  = 2000
	riverCooldown = 2 * time.Millisecond
	riverChunk    = 10_000
)

type noopArgs struct{}

func (noopArgs) Kind() string { return "noop" }

// river returns the rate at which River inserts and works no-op jobs, with its
// workers running from the first insert.
func (b *bench) river(ctx context.Context, size int) (float64, error) {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	db, err := b.newDatabase(ctx)
	if err != nil {
		return 0, err
	}
	defer db.drop()
	pool, err := pgxpool.New(ctx, db.url+"&pool_max_conns=16&jit=off")
	if err != nil {
		return 0, err
	}
	defer pool.Close()
	driver, quiet := riverpgxv5.New(pool), slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})
	if err != nil {
		return 0, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return 0, err
	}

	var worked atomic.Int64
	allWorked, workers := make(chan struct{}), river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[noopArgs]) error {
		if worked.Add(1) == int64(size) {
			close(allWorked)
		}
		return nil
	}))
	client, err := river.NewClient(driver, &river.Config{
		Logger: quiet, Workers: workers, FetchCooldown: riverCooldown, FetchPollInterval: 10 * riverCooldown,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: riverWorkers}},
	})
	if err != nil {
		return 0, err
	}
	if err := client.Start(ctx); err != nil {
		return 0, err
	}
	defer func() { _ = client.Stop(ctx) }()
	jobs := slices.Repeat([]river.InsertManyParams{{Args: noopArgs{}}}, size)
	if _, err := db.settle(ctx); err != nil {
		return 0, err
	}

	began := time.Now()
	for chunk := range slices.Chunk(jobs, riverChunk) {
		if _, err := client.InsertManyFast(ctx, chunk); err != nil {
			return 0, err
		}
	}
	// In River's favour, the clock stops before it has recorded its last jobs as completed.
	select {
	case <-allWorked:
		return float64(size) / time.Since(began).Seconds(), nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}
