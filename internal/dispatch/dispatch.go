// Package dispatch is the send path. It takes a batch's turn, and brings its
// messages through the quotas and the pace to a channel.
package dispatch

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/live"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/policy"
	"github.com/volley/volley/jobs"
	"github.com/volley/volley/sms"
)

// Config is all that a [Dispatcher] works with.
type Config struct {
	DB     *sqlx.DB
	Policy *policy.Policy
	// Channels are in failover order. There is at least one, and the sandbox is never beside another kind.
	Channels []sms.Channel
	// Settings are what operators have set on them.
	Settings    *live.Copy[channel.Settings]
	RetryDelays jobs.RetryDelays
	Logger      *slog.Logger
}

// Dispatcher handles [batch.Turn].
type Dispatcher struct {
	Config
	lines []*line
	// infos are those of the lines.
	infos []sms.Info
	// turns counts those that are running in this worker.
	turns atomic.Int32
}

// Register makes a worker send batches.
func Register(worker *jobs.Worker, config Config) *Dispatcher {
	d := &Dispatcher{Config: config}
	for _, c := range config.Channels {
		d.lines, d.infos = append(d.lines, newLine(c, config)), append(d.infos, c.Info())
	}
	jobs.Register(worker, jobs.Handler[batch.Turn]{
		Work: d.work,
		// Only a backstop: a turn ends by itself within seconds, unless a carrier is slow to answer.
		Timeout: 15 * time.Minute,
		Bury: func(ctx context.Context, tx *sql.Tx, turn batch.Turn, cause jobs.Cause) error {
			return batch.Fail(ctx, tx, turn.BatchID, cause)
		},
	})
	return d
}

// Queues returns how many turns a worker runs at once from each lane.
func Queues() map[string]int {
	return map[string]int{batch.UrgentQueue: 32, batch.BulkQueue: batch.WorkerTurns}
}

// Why a batch waits, beside a retry, and merchant_quota and global_quota for a rule that is full.
const (
	waitHours      = "sending_hours"
	waitDailyQuota = "daily_quota"
	waitChannel    = batch.ReasonChannelUnavailable
	waitLimiter    = "limiter_unavailable"
	waitWriting    = "writing"
)

// wait is an error that ends a turn which cannot go on just now.
type wait struct {
	// reason is shown to the merchant. It is empty when it is only another's turn.
	reason string
	length time.Duration
}

func (w wait) Error() string { return "waiting: " + w.reason }

var errTurnOver = wait{}

// until is an error that puts a turn off until its batch starts, or until a paused one has to be closed.
type until struct{ time.Time }

func (until) Error() string { return "not yet" }

// work turns whatever ends a turn into the job's next step. Trouble with a server
// only delays the batch, since waiting is never failing.
func (d *Dispatcher) work(ctx context.Context, job *jobs.Job[batch.Turn]) error {
	d.turns.Add(1)
	defer d.turns.Add(-1)

	t, err := d.beginTurn(ctx, job)
	if fault.IsMissing(err) { // pruned
		return nil
	} else if err == nil {
		err = t.run(ctx)
	}
	if w, ok := errors.AsType[wait](err); ok {
		if err = t.showWait(ctx, w); err == nil && w.reason != "" && job.Args.Spare {
			err = t.batch.RestSpare(ctx, d.DB) // one turn is enough to wait
		} else if err == nil {
			// Looking again this soon notices a raised limit, a ban and an expiry.
			const longestSnooze = 5 * time.Second
			return jobs.Snooze(min(w.length, longestSnooze))
		}
	}
	if snooze, ok := errors.AsType[until](err); ok {
		return jobs.Snooze(time.Until(snooze.Time))
	}
	if err != nil {
		d.Logger.WarnContext(ctx, "a turn was cut short; the batch will go on", "batch", job.Args.BatchID, "error", err)
		return jobs.Snooze(time.Second)
	}
	return nil
}
