// Package jobs runs typed background jobs that are enqueued in a PostgreSQL
// transaction and handed out through RabbitMQ.
//
// A job runs at least once. One that fails is retried, and then kept as a dead
// letter until it is replayed or discarded. Somewhere an outbox.Relay must
// run, and its Sweep be called; the tables come from migrations.Jobs.
package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/volley/volley/outbox"
)

// DefaultQueue is the queue of a job whose options name none.
const DefaultQueue = "default"

// Args are a job's arguments. They are stored as JSON.
type Args interface {
	// Kind names the type in the database. It must not depend on the value.
	Kind() string
}

// Options place a job. The zero value means now, on [DefaultQueue].
type Options struct {
	Queue string
	// Share makes jobs take turns: see [outbox.Message.Share].
	Share string
	// Lead moves them up their share's line: see [outbox.Message.Lead].
	Lead  time.Duration
	Delay time.Duration
}

// Enqueue adds one job for each of args. Given a transaction, the jobs exist
// only if that commits.
func Enqueue[T Args](ctx context.Context, db outbox.DB, options Options, args ...T) error {
	messages := make([]outbox.Message, len(args))
	for i, arg := range args {
		payload, err := json.Marshal(arg)
		if err != nil {
			return fmt.Errorf("encode %s job: %w", arg.Kind(), err)
		}
		messages[i] = outbox.Message{
			Queue: cmp.Or(options.Queue, DefaultQueue), Kind: arg.Kind(), Payload: payload,
			Share: options.Share, Lead: options.Lead, Delay: options.Delay,
		}
	}
	return outbox.Add(ctx, db, messages...)
}

// Job is one run of a job.
type Job[T Args] struct {
	Args T
	// Lease names this run. [outbox.Held] tells whether it still goes on.
	Lease outbox.Lease
	// Attempt is 1, plus the number of failures so far.
	Attempt int
	// Stopping ends when the worker begins to shut down. A long job should then
	// save its place and return [Snooze].
	Stopping context.Context
}
