package copytask

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/volley/volley/internal/idempotency"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/internal/policy"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/jobs"
	"github.com/volley/volley/limit"
)

const (
	// Queue is the briefs' own, so that a slow back end holds up no SMS.
	Queue = "copy"
	// AtOnce is how many a worker runs at once. One merchant gets up to half.
	AtOnce = 2048
	// longestStay is how long a job waits in a worker. There it takes only its merchant's
	// share; snoozed, it would let the next of 10,000 come and find the same.
	longestStay = 5 * time.Minute
)

// Job is the job of writing one item.
type Job struct {
	TaskID     uuid.UUID `json:"task_id"`
	Position   int       `json:"position"`
	MerchantID uuid.UUID `json:"merchant_id"`
	OfBatch    bool      `json:"of_batch,omitempty"`
}

// Kind implements [jobs.Args].
func (Job) Kind() string { return "generation" }

func (j Job) options() jobs.Options {
	options := jobs.Options{Queue: Queue, Share: "copy " + j.MerchantID.String()}
	if j.Position == WholeBatch {
		options.Lead = 24 * time.Hour
	}
	return options
}

type worker struct {
	*copywriter.Writer
	pace limit.Rule
}

// Register makes a worker write items, at a rate a second for all workers together. The worker has to take from [Queue].
func Register(jobWorker *jobs.Worker, writer *copywriter.Writer, rate float64) {
	w := worker{writer, policy.Pace(policy.CopyPaceCounter, rate)}
	w.pace.Burst = max(int64(rate*10), 1) // so that nobody books more than ten seconds ahead
	jobs.Register(jobWorker, jobs.Handler[Job]{Work: w.work, Bury: bury, Timeout: 15 * time.Minute})
}

func (w worker) work(ctx context.Context, job *jobs.Job[Job]) error {
	for began := time.Now(); ; {
		err := w.write(ctx, job)
		wait, waits := errors.AsType[copywriter.Wait](err)
		refusal, refused := errors.AsType[*fault.Error](err)
		switch {
		case refused:
			err = job.Args.set(ctx, w.DB, Failed, refusal.Code, refusal.Message)
		case waits:
			if err = job.Args.set(ctx, w.DB, Pending, wait.Reason, ""); err != nil {
				break
			}
			// Looking again this soon notices a raised limit.
			length := min(max(time.Until(wait.Until), time.Second), 5*time.Second)
			if pause.For(job.Stopping, length+rand.N(length)) == nil && time.Since(began) < longestStay {
				continue
			}
			return jobs.Snooze(0)
		case errors.As(err, new(copywriter.Failure)):
			_ = job.Args.set(ctx, w.DB, Pending, "retry", err.Error()) // it is only shown
			return jobs.WithReason(batch.ReasonAIFailed, err)
		}
		if err != nil && (postgres.IsOutage(err) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)) {
			return jobs.Snooze(time.Second)
		}
		return err
	}
}

func (w worker) write(ctx context.Context, job *jobs.Job[Job]) error {
	item := job.Args
	var found []struct {
		Commission []byte
		State      string
	}
	err := w.DB.SelectContext(ctx, &found, `SELECT commission, state FROM generation_items WHERE `+unwritten, item.TaskID, item.Position)
	if err != nil || found == nil {
		return err
	}
	var c copywriter.Commission
	if err := json.Unmarshal(found[0].Commission, &c); err != nil {
		return err
	}
	if found[0].State == Dead { // replayed
		if err := item.set(ctx, w.DB, Pending, "", ""); err != nil {
			return err
		}
	}
	options := copywriter.Options{Keep: item.keep()}
	if item.Position != WholeBatch {
		options.Pace = func(ctx context.Context) (bool, error) { return w.awaitPace(ctx, job.Stopping) }
	}
	_, err = w.Write(ctx, c, options)
	return err
}

func (w worker) awaitPace(ctx, stopping context.Context) (waited bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(stopping, cancel)()
	for {
		decision, err := w.Policy.Limiter.Allow(ctx, limit.Hit{Rule: w.pace, Value: "all"})
		wait := decision.Delay
		if !decision.Allowed { // apart, or all who were turned away would ask again at once
			wait = decision.RetryAfter + rand.N(5*time.Second)
		}
		if waited = waited || wait > 0; err == nil {
			err = pause.For(ctx, wait)
		}
		if err != nil || decision.Allowed {
			return waited, err
		}
	}
}

const unwritten = `task_id = $1 AND position = $2 AND state IN ('pending', 'dead')`

func (j Job) set(ctx context.Context, db sqlx.ExecerContext, state, reason, detail string) error {
	_, err := db.ExecContext(ctx, `UPDATE generation_items SET state = $3, reason = $4, detail = $5 WHERE `+unwritten+` AND (state, reason) <> ($3, $4)`,
		j.TaskID, j.Position, state, reason, detail)
	return err
}

// keep leaves the first text, should two workers have written one.
func (j Job) keep() idempotency.Write {
	return idempotency.Write{Args: []any{j.TaskID, j.Position}, SQL: `
		UPDATE generation_items SET state = 'done', reason = '', detail = coalesce($2::jsonb->>'detail', ''), generation_id = $1, text = $2->>'text', source = $2->>'source'
		WHERE task_id = $5 AND position = $6 AND state IN ('pending', 'dead')`}
}

// bury gives only a task's item a dead letter: a batch's messages get their own.
func bury(ctx context.Context, tx *sql.Tx, j Job, cause jobs.Cause) error {
	if err := j.set(ctx, tx, Dead, cause.Reason, cause.Detail); err != nil || j.OfBatch {
		return err
	}
	payload, err := json.Marshal(j)
	if err != nil {
		return err
	}
	return jobs.Bury(ctx, tx, jobs.DeadLetter{
		ID: fmt.Sprintf("%s.%d", j.TaskID, j.Position), Kind: j.Kind(), Queue: Queue, Share: j.options().Share, Subject: j.TaskID.String(),
		Payload: payload, Cause: cause, Attempts: 1 + len(jobs.DefaultRetryDelays()),
	})
}
