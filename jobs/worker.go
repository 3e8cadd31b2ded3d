package jobs

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/volley/volley/outbox"
	"github.com/volley/volley/queue"
)

// Config tunes a [Worker]. Its zero value works.
type Config struct {
	// Queues gives the number of jobs that run at once from each queue. The
	// default is 32 from [DefaultQueue].
	Queues map[string]int
	// RetryDelays defaults to [DefaultRetryDelays].
	RetryDelays RetryDelays
	// DrainTimeout is how long running jobs may go on at shutdown before their
	// contexts are cancelled. The default is 20 seconds.
	DrainTimeout time.Duration
	// Lease is how long a worker may be silent before its jobs go to another.
	// The default is 10 seconds.
	Lease time.Duration
	// Observe, if set, hears how each run has ended: done, snoozed, retried or dead. It must not block.
	Observe func(kind, outcome string)
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// Handler does the jobs of one kind.
type Handler[T Args] struct {
	// Work does one job. It returns nil when the job is done, [Snooze] or [GiveUp]
	// to steer, and any other error for a retry. It must return when ctx ends.
	Work func(ctx context.Context, job *Job[T]) error
	// Timeout ends Work's context. The default is one minute. Keep it under 30
	// minutes, after which RabbitMQ closes the consumer.
	Timeout time.Duration
	// Bury, if set, records a job's death in place of the usual dead letter, in
	// the transaction that removes the job.
	Bury func(ctx context.Context, tx *sql.Tx, args T, cause Cause) error
}

// task is a job with its arguments decoded, and its type out of sight.
type task struct {
	work    func(ctx, stopping context.Context) error
	timeout time.Duration
	bury    func(context.Context, *sql.Tx, Cause) error // may be nil
}

// Worker runs jobs. Any number of workers may share a database and a broker.
type Worker struct {
	db       *sql.DB
	broker   *queue.Broker
	config   Config
	kinds    map[string]func(outbox.Claimed) (task, error)
	leases   *leases
	together *together
}

// NewWorker returns a worker without handlers.
func NewWorker(db *sql.DB, broker *queue.Broker, config Config) *Worker {
	if len(config.Queues) == 0 {
		config.Queues = map[string]int{DefaultQueue: 32}
	}
	if config.RetryDelays == nil {
		config.RetryDelays = DefaultRetryDelays()
	}
	config.DrainTimeout = cmp.Or(config.DrainTimeout, 20*time.Second)
	config.Lease = cmp.Or(config.Lease, 10*time.Second)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	return &Worker{
		db: db, broker: broker, config: config,
		kinds:    map[string]func(outbox.Claimed) (task, error){},
		leases:   newLeases(db, config.Lease, config.Logger),
		together: newTogether(db, config.Lease),
	}
}

// Register gives the worker the handler for T. Call it before [Worker.Run]. It
// panics if T's kind already has one.
func Register[T Args](w *Worker, handler Handler[T]) {
	var zero T
	if w.kinds[zero.Kind()] != nil {
		panic("jobs: two handlers for the kind " + zero.Kind())
	}
	w.kinds[zero.Kind()] = func(claimed outbox.Claimed) (task, error) {
		var args T
		if err := json.Unmarshal(claimed.Payload, &args); err != nil {
			return task{}, GiveUp(WithReason(ReasonUnreadable, err))
		}
		t := task{timeout: cmp.Or(handler.Timeout, time.Minute)}
		t.work = func(ctx, stopping context.Context) error {
			return handler.Work(ctx, &Job[T]{Args: args, Lease: claimed.Lease, Attempt: claimed.Failures + 1, Stopping: stopping})
		}
		if handler.Bury != nil {
			t.bury = func(ctx context.Context, tx *sql.Tx, cause Cause) error { return handler.Bury(ctx, tx, args, cause) }
		}
		return t, nil
	}
}

var errShutDown = errors.New("the worker shut down")

// Run works until ctx ends, and then drains: it takes no more jobs, and waits
// for the running ones, cancelling them after the drain timeout. A job that
// is cut short so spends no retry. Run rides out any failure of the servers.
func (w *Worker) Run(ctx context.Context) {
	working, cancelWork := context.WithCancelCause(context.WithoutCancel(ctx))
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(ctx))
	var consumers, renewer sync.WaitGroup
	renewer.Go(func() { w.leases.renewUntil(renewing) })
	for name, concurrency := range w.config.Queues {
		consumers.Go(func() {
			w.broker.Consume(ctx, name, concurrency, func(body []byte) queue.Verdict { return w.deliver(working, ctx, body) })
		})
	}

	<-ctx.Done()
	deadline := time.AfterFunc(w.config.DrainTimeout, func() { cancelWork(errShutDown) })
	consumers.Wait()
	deadline.Stop()
	cancelWork(nil)
	stopRenewing()
	renewer.Wait()
}
