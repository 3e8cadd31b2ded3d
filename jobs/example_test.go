package jobs_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/volley/volley/db/migrations"
	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/jobs"
	"github.com/volley/volley/outbox"
	"github.com/volley/volley/queue"
)

type Welcome struct{ Email string }

func (Welcome) Kind() string { return "welcome" }

// run is a whole program: it enqueues a job, relays it and works it, until ctx ends.
func run(ctx context.Context, db *sql.DB, broker *queue.Broker, mail func(to string)) error {
	if _, err := migrations.Apply(ctx, db, migrations.Jobs); err != nil {
		return err
	}
	// Pass a *sql.Tx, and the job exists only if that commits.
	if err := jobs.Enqueue(ctx, db, jobs.Options{}, Welcome{Email: "ada@example.com"}); err != nil {
		return err
	}

	relay := outbox.NewRelay(db, broker, outbox.RelayConfig{})
	go relay.Run(ctx)
	go jobs.DrainBroker(ctx, db, broker, slog.Default())
	go func() {
		for ; ctx.Err() == nil; time.Sleep(2 * time.Second) {
			if err := relay.Sweep(ctx); err != nil {
				slog.Warn("cannot sweep", "error", err)
			}
		}
	}()

	worker := jobs.NewWorker(db, broker, jobs.Config{})
	jobs.Register(worker, jobs.Handler[Welcome]{Work: func(_ context.Context, job *jobs.Job[Welcome]) error {
		mail(job.Args.Email)
		return nil
	}})
	worker.Run(ctx)
	return nil
}

func TestTheExampleRunsOnAPlainConnection(t *testing.T) {
	t.Parallel()
	db, err := sql.Open("postgres", testenv.EmptyDatabase(t))
	testenv.Check(t, err)
	defer db.Close()
	url, prefix := testenv.RabbitMQ(t)
	broker, err := queue.New(queue.Config{URL: url, Prefix: prefix})
	testenv.Check(t, err)
	defer broker.Close()

	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	mailed := ""
	testenv.Check(t, run(ctx, db, broker, func(to string) { mailed += fmt.Sprintln(to); cancel() }))
	if mailed != "ada@example.com\n" {
		t.Errorf("mailed %q", mailed)
	}
}
