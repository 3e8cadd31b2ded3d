package jobs_test

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/jobs"
	"github.com/volley/volley/outbox"
	"github.com/volley/volley/queue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type greet struct{ Name string }

func (greet) Kind() string { return "greet" }

type stranger struct{}

func (stranger) Kind() string { return "stranger" }

type fixture struct {
	*testing.T
	db     *sqlx.DB
	broker *queue.Broker
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	db, _ := testenv.Database(t)
	url, prefix := testenv.RabbitMQ(t)
	logger := testenv.Logger(t)
	broker, err := queue.New(queue.Config{URL: url, Prefix: prefix, Logger: logger})
	testenv.Check(t, err)
	t.Cleanup(broker.Close)
	testenv.Go(t, outbox.NewRelay(db.DB, broker, outbox.RelayConfig{Logger: logger}).Run)
	testenv.Go(t, func(ctx context.Context) { jobs.DrainBroker(ctx, db.DB, broker, logger) })
	return &fixture{t, db, broker}
}

func (f *fixture) start(handler jobs.Handler[greet]) (stop func()) {
	worker := jobs.NewWorker(f.db.DB, f.broker, jobs.Config{
		RetryDelays: jobs.RetryDelays{0, 0, 0}, DrainTimeout: 50 * time.Millisecond, Lease: time.Second, Logger: testenv.Logger(f),
	})
	jobs.Register(worker, handler)
	return testenv.Go(f, worker.Run)
}

func (f *fixture) enqueue() {
	testenv.Check(f, jobs.Enqueue(f.Context(), f.db, jobs.Options{}, greet{"Ada"}))
}

// settled waits until no job is left, and returns the dead letters.
func (f *fixture) settled() []jobs.DeadLetter {
	f.Helper()
	testenv.Eventually(f, "the jobs to end", func() bool { return testenv.Count(f, f.db, `SELECT count(*) FROM volley_outbox`) == 0 })
	letters, err := jobs.DeadLetters(f.Context(), f.db, jobs.Filter{}, 10)
	testenv.Check(f, err)
	return letters
}

func TestHowAHandlerSteers(t *testing.T) {
	failure := errors.New("no \x00luck\xff")
	for name, test := range map[string]struct {
		work       func(ctx context.Context, run int) error
		wantRuns   int
		wantReason string
	}{
		"success":  {func(context.Context, int) error { return nil }, 1, ""},
		"failure":  {func(context.Context, int) error { return failure }, 4, jobs.ReasonError},
		"give up":  {func(context.Context, int) error { return jobs.GiveUp(jobs.WithReason("hopeless", failure)) }, 1, "hopeless"},
		"panic":    {func(context.Context, int) error { panic("boom") }, 4, jobs.ReasonPanic},
		"timeout":  {func(ctx context.Context, _ int) error { <-ctx.Done(); return ctx.Err() }, 4, jobs.ReasonError},
		"recovers": {func(_ context.Context, run int) error { return map[bool]error{true: failure}[run < 4] }, 4, ""},
		"snoozes":  {func(_ context.Context, run int) error { return map[bool]error{true: jobs.Snooze(0)}[run < 7] }, 7, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			var runs atomic.Int32
			f.start(jobs.Handler[greet]{Timeout: 20 * time.Millisecond, Work: func(ctx context.Context, job *jobs.Job[greet]) error {
				if job.Args.Name != "Ada" {
					t.Errorf("got the arguments %+v", job.Args)
				}
				return test.work(ctx, int(runs.Add(1)))
			}})
			f.enqueue()
			reason := ""
			for _, letter := range f.settled() {
				reason += letter.Reason
			}
			if int(runs.Load()) != test.wantRuns || reason != test.wantReason {
				t.Errorf("ran %d times and died of %q; want %d and %q", runs.Load(), reason, test.wantRuns, test.wantReason)
			}
		})
	}
}

func TestADeadLetterIsRequeuedOnce(t *testing.T) {
	f := newFixture(t)
	var runs atomic.Int32
	f.start(jobs.Handler[greet]{Work: func(_ context.Context, job *jobs.Job[greet]) error {
		if runs.Add(1) == 1 || job.Args.Name != "Ada" {
			return jobs.GiveUp(errors.New("not now"))
		}
		return nil
	}})
	f.enqueue()
	letters := f.settled()
	for range 2 {
		tx := f.db.MustBegin()
		taken, err := jobs.Exhume(t.Context(), tx, letters)
		testenv.Check(t, errors.Join(err, jobs.Requeue(t.Context(), tx, taken...), tx.Commit()))
	}
	if left := f.settled(); len(left) != 0 || runs.Load() != 2 {
		t.Errorf("%d runs, and %d letters left", runs.Load(), len(left))
	}
}

func TestWhatCannotBeRunIsKept(t *testing.T) {
	f := newFixture(t)
	f.start(jobs.Handler[greet]{Work: func(context.Context, *jobs.Job[greet]) error { return nil }})
	testenv.Check(t, errors.Join(
		jobs.Enqueue(t.Context(), f.db, jobs.Options{}, stranger{}),
		outbox.Add(t.Context(), f.db, outbox.Message{Queue: jobs.DefaultQueue, Kind: "greet", Payload: []byte(`{"Name": 5}`)}),
		f.broker.Publish(t.Context(), jobs.DefaultQueue, [][]byte{[]byte("\x00\xffnonsense")}),
	))
	testenv.Eventually(t, "three dead letters", func() bool { return len(f.settled()) == 3 })
	want := map[string]string{"stranger": jobs.ReasonUnknownKind, "greet": jobs.ReasonUnreadable, jobs.KindBrokerMessage: jobs.ReasonUnreadable}
	for _, letter := range f.settled() {
		if letter.Reason != want[letter.Kind] {
			t.Errorf("%s died of %s", letter.Kind, letter.Reason)
		}
	}
}

func TestAJobThatTheBrokerGaveUpOnIsBuriedUnrun(t *testing.T) {
	f := newFixture(t)
	f.enqueue()
	ctx, cancel := context.WithCancel(t.Context())
	f.broker.Consume(ctx, jobs.DefaultQueue, 1, func([]byte) queue.Verdict { cancel(); return queue.Reject })
	testenv.Eventually(t, "the drain", func() bool { return testenv.Count(t, f.db, `SELECT crashes FROM volley_outbox`) > 0 })

	causes := make(chan jobs.Cause, 1)
	f.start(jobs.Handler[greet]{
		Work: func(context.Context, *jobs.Job[greet]) error { t.Error("it ran"); return nil },
		Bury: func(_ context.Context, _ *sql.Tx, _ greet, cause jobs.Cause) error { causes <- cause; return nil },
	})
	if cause := testenv.Receive(t, causes); cause.Reason != jobs.ReasonCrashLoop || len(f.settled()) != 0 {
		t.Errorf("buried for %+v, with the letters %v", cause, f.settled())
	}
}

func TestShutdownSpendsNoRetry(t *testing.T) {
	f := newFixture(t)
	attempts := make(chan int, 10)
	handler := jobs.Handler[greet]{Work: func(ctx context.Context, job *jobs.Job[greet]) error {
		attempts <- job.Attempt
		<-job.Stopping.Done()
		<-ctx.Done()
		return ctx.Err()
	}}
	f.enqueue()
	for range 5 {
		stop := f.start(handler)
		if attempt := testenv.Receive(t, attempts); attempt != 1 {
			t.Fatalf("attempt %d", attempt)
		}
		stop()
	}
}

func TestALostLeaseCancelsTheJob(t *testing.T) {
	f := newFixture(t)
	causes := make(chan error, 1)
	f.start(jobs.Handler[greet]{Work: func(ctx context.Context, _ *jobs.Job[greet]) error {
		f.db.MustExec(`UPDATE volley_outbox SET claim = gen_random_uuid()`)
		<-ctx.Done()
		causes <- context.Cause(ctx)
		return nil
	}})
	f.enqueue()
	if cause := testenv.Receive(t, causes); !errors.Is(cause, jobs.ErrLeaseLost) {
		t.Errorf("got %v", cause)
	}
}
