package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/sms/smpp/smpptest"
)

// costs measures what a capacity plan starts from.
func (b *bench) costs(ctx context.Context) error {
	fmt.Println("\nWhat one message costs, over SMPP and until its receipt is applied")
	size := 5 * b.size
	err := b.cost(ctx, fmt.Sprint("in a batch of ", size), size, func(d *deployment) error {
		_, err := d.submit(ctx, d.key, jsonList(size))
		return err
	})
	if err != nil {
		return err
	}
	return b.cost(ctx, "as a login code, from 64 callers", loginCodes, func(d *deployment) error { return d.sendLoginCodes(ctx) })
}

func (b *bench) cost(ctx context.Context, name string, count int, send func(*deployment) error) error {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	smsc, err := smpptest.Start(nil)
	if err != nil {
		return err
	}
	defer smsc.Close()
	d, err := b.deploy(ctx, smsc.URL("rate=unlimited&window=100"))
	if err != nil {
		return err
	}
	defer d.stop()
	before, err := b.spent(ctx, d)
	if err == nil {
		err = send(d)
	}
	if err == nil {
		err = d.awaitAll(ctx, "sent", count)
	}
	if err == nil {
		err = reportAll(ctx, smsc)
	}
	if err == nil {
		err = d.awaitAll(ctx, "delivered", count)
	}
	if err != nil {
		return err
	}
	after, err := b.spent(ctx, d)
	fmt.Printf("  %s:\n", name)
	for _, what := range slices.Sorted(maps.Keys(after)) {
		fmt.Printf("    %-30s %7.1f\n", what, (after[what]-before[what])/float64(count))
	}
	return err
}

// awaitAll returns when so many messages are in a state.
func (d *deployment) awaitAll(ctx context.Context, state string, count int) error {
	db, err := postgres.Open(ctx, d.database.url)
	if err != nil {
		return err
	}
	defer db.Close()
	for reached := 0; err == nil && reached < count; time.Sleep(50 * time.Millisecond) {
		err = db.GetContext(ctx, &reached, `SELECT sum(`+state+`) FROM slices`)
	}
	return err
}

// spent returns all that has been used so far, by name.
func (b *bench) spent(ctx context.Context, d *deployment) (map[string]float64, error) {
	stored, err := d.database.settle(ctx)
	if err != nil {
		return nil, err
	}
	var logged float64
	if err := d.database.admin.GetContext(ctx, &logged, `SELECT pg_current_wal_lsn() - '0/0'`); err != nil {
		return nil, err
	}
	options, err := redis.ParseURL(b.stack.Redis[0].URL)
	if err != nil {
		return nil, err
	}
	client := redis.NewClient(options)
	defer client.Close()
	counted, err := strconv.ParseFloat(client.InfoMap(ctx, "memory").Item("Memory", "used_memory"), 64)
	spent := map[string]float64{"bytes stored": float64(stored), "bytes of WAL": logged, "bytes in Redis": counted}
	addProcessorTimes(spent, os.Getpid(), "")
	return spent, err
}

// addProcessorTimes adds up those of a process's descendants, each under the name of the child that it is or stems from. It needs Linux.
func addProcessorTimes(spent map[string]float64, parent int, name string) {
	const microsecondsInTick = 10_000
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // it may have ended
		head, tail, _ := strings.Cut(string(stat), ") ")
		if fields := strings.Fields(tail); len(fields) > 14 && fields[1] == strconv.Itoa(parent) {
			id, program, _ := strings.Cut(head, " (")
			if name != "" {
				program = name
			}
			for _, field := range fields[11:15] { // its own, and that of its children that have ended
				ticks, _ := strconv.ParseFloat(field, 64)
				spent["µs of CPU in "+program] += ticks * microsecondsInTick
			}
			pid, _ := strconv.Atoi(id)
			addProcessorTimes(spent, pid, program)
		}
	}
}
