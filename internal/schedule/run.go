package schedule

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/volley/volley/internal/wordlist"

	"github.com/volley/volley/internal/postgres"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/sms"
)

// missedStep is how many missed times one transaction records.
const missedStep = 5000

// The states of a run.
const (
	Ran    = "ran"
	Missed = "missed"
	Failed = "failed"
)

// Run is what became of one due time.
type Run struct {
	ScheduledFor time.Time  `json:"scheduled_for" db:"scheduled_for"`
	State        string     `json:"state" db:"state" enum:"ran,missed,failed"`
	BatchID      *uuid.UUID `json:"batch_id" db:"batch_id"`
	Manual       bool       `json:"manual" db:"manual" doc:"It was asked for, beside the due times"`
	Reason       string     `json:"reason,omitempty" db:"reason" doc:"For a failed run, the error's code"`
	Detail       string     `json:"detail,omitempty" db:"detail"`
	CreatedAt    time.Time  `json:"created_at" db:"created_at"`
}

// Runs returns up to limit of a schedule's runs that were due before a time, newest first.
func Runs(ctx context.Context, db sqlx.QueryerContext, merchantID, id uuid.UUID, before time.Time, limit int) (runs []Run, err error) {
	if _, err := load(ctx, db, owned, merchantID, id); err != nil {
		return nil, err
	}
	err = sqlx.SelectContext(ctx, db, &runs, `
		SELECT scheduled_for, state, batch_id, manual, reason, detail, created_at FROM schedule_runs
		WHERE schedule_id = $1 AND scheduled_for < $2 ORDER BY scheduled_for DESC LIMIT $3`, id, before, limit)
	return runs, err
}

// RunNow makes a batch at once, also while the schedule is paused, and leaves its due times as they are.
func RunNow(ctx context.Context, tx *sqlx.Tx, words wordlist.Lists, merchantID, id uuid.UUID) (Run, error) {
	s, err := lockOwned(ctx, tx, merchantID, id)
	if err != nil {
		return Run{}, err
	}
	// Off the whole second, where the due times are.
	run := Run{ScheduledFor: time.UnixMicro(s.Now.UnixMicro() | 1).UTC(), State: Ran, Manual: true}
	if run.BatchID, err = s.makeBatch(ctx, tx, words, run.ScheduledFor); err != nil {
		return run, err
	}
	return s.record(ctx, tx, run)
}

// runDue deals with a schedule's first due time: its run, its batch, the batch's outbox message and
// the next due time are one transaction. It returns no run when nothing is due, or another is at it.
func runDue(ctx context.Context, tx *sqlx.Tx, words wordlist.Lists, id uuid.UUID) (*Run, error) {
	s, err := load(ctx, tx, `id = $1 AND NOT paused AND next_at <= now() FOR NO KEY UPDATE SKIP LOCKED`, id)
	if fault.IsMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	run := Run{ScheduledFor: *s.NextAt, State: Missed}
	if s.calendar.missed(run.ScheduledFor, s.Now) {
		err = s.recordMissed(ctx, tx, "no scheduler reached it in time")
	} else {
		run, err = s.run(ctx, tx, words)
		s.NextAt = s.calendar.after(*s.NextAt)
	}
	if err == nil {
		err = s.storeNext(ctx, tx)
	}
	return &run, err
}

func (s *stored) storeNext(ctx context.Context, tx *sqlx.Tx) error {
	_, err := tx.ExecContext(ctx, `UPDATE schedules SET next_at = $2 WHERE id = $1`, s.ID, s.NextAt)
	return err
}

// SkipDue records every time that is due as missed, whatever its grace, and returns how many schedules had one.
func SkipDue(ctx context.Context, db *sqlx.DB) (int, error) {
	var ids []uuid.UUID
	err := postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
		if err := tx.SelectContext(ctx, &ids, `SELECT id FROM schedules WHERE NOT paused AND next_at < now() FOR NO KEY UPDATE`); err != nil {
			return err
		}
		for _, id := range ids {
			s, err := load(ctx, tx, `id = $1`, id)
			if err != nil {
				return err
			}
			for s.calendar.grace = 0; s.NextAt != nil && s.NextAt.Before(s.Now); {
				if err := s.recordMissed(ctx, tx, "the database was restored from a backup, after which it may have run"); err != nil {
					return err
				}
			}
			if err := s.storeNext(ctx, tx); err != nil {
				return err
			}
		}
		return nil
	})
	return len(ids), err
}

func (s *stored) recordMissed(ctx context.Context, tx *sqlx.Tx, detail string) error {
	var times pq.StringArray
	for ; s.NextAt != nil && s.calendar.missed(*s.NextAt, s.Now) && len(times) < missedStep; s.NextAt = s.calendar.after(*s.NextAt) {
		times = append(times, s.NextAt.Format(time.RFC3339Nano))
	}
	_, err := tx.ExecContext(ctx, `
		INSERT INTO schedule_runs (schedule_id, scheduled_for, state, detail)
		SELECT $1, unnest($2::timestamptz[]), 'missed', $3 ON CONFLICT DO NOTHING`, s.ID, times, detail)
	return err
}

// run records a fault of the plan, such as an empty audience, as a failed run. Any other error is tried again.
func (s *stored) run(ctx context.Context, tx *sqlx.Tx, words wordlist.Lists) (run Run, err error) {
	// As after the database's clock was set back, and the schedule then resumed.
	var done []Run
	err = tx.SelectContext(ctx, &done, `SELECT scheduled_for, state FROM schedule_runs WHERE schedule_id = $1 AND scheduled_for = $2`, s.ID, s.NextAt)
	if err != nil || len(done) > 0 {
		return run, err
	}
	if _, err := tx.ExecContext(ctx, `SAVEPOINT run`); err != nil {
		return run, err
	}
	run = Run{ScheduledFor: *s.NextAt, State: Ran}
	run.BatchID, err = s.makeBatch(ctx, tx, words, run.ScheduledFor)
	if f, ok := errors.AsType[*fault.Error](err); ok {
		run.State, run.Reason, run.Detail = Failed, f.Code, f.Message
		_, err = tx.ExecContext(ctx, `ROLLBACK TO run`)
	}
	if err != nil {
		return run, err
	}
	return s.record(ctx, tx, run)
}

func (s *stored) record(ctx context.Context, tx *sqlx.Tx, run Run) (Run, error) {
	err := tx.GetContext(ctx, &run.CreatedAt, `
		INSERT INTO schedule_runs (schedule_id, scheduled_for, state, manual, batch_id, reason, detail) VALUES ($1, $2, $3, $4, $5, $6, $7)
		RETURNING created_at`, s.ID, run.ScheduledFor, run.State, run.Manual, run.BatchID, run.Reason, run.Detail)
	return run, err
}

func (s *stored) makeBatch(ctx context.Context, tx *sqlx.Tx, words wordlist.Lists, due time.Time) (*uuid.UUID, error) {
	owner, err := merchant.Get(ctx, tx, s.MerchantID)
	if err != nil {
		return nil, err
	}
	// The workers check the bans, just before they send.
	sender, spec := campaign.Sender{Merchant: owner, Words: words.For(owner.ID), Banned: func(sms.Number) bool { return false }}, s.plan.Batch.Spec
	spec.ExpiresAt = s.calendar.expiryOf(due)
	request, err := sender.Request(ctx, tx, spec)
	if err != nil {
		return nil, err
	}
	if request.Now = s.Now; s.Sandbox {
		request.Sandbox = &s.Sandbox
	}
	if request.List == nil {
		var recipients []byte
		if err := tx.GetContext(ctx, &recipients, `SELECT recipients FROM schedules WHERE id = $1`, s.ID); err != nil {
			return nil, err
		}
		request.List = list.JSON(bytes.NewReader(recipients))
	}
	b, err := batch.Create(ctx, tx, request)
	if err != nil {
		return nil, err
	}
	return &b.ID, nil
}

// PruneRuns deletes some of the runs that are older than age, and returns how many.
func PruneRuns(ctx context.Context, db sqlx.ExecerContext, age time.Duration) (int64, error) {
	return postgres.DeleteOld(ctx, db, "schedule_runs", "created_at", age)
}

// CountUnrun counts the due times that were recorded as missed or failed within an age.
func CountUnrun(ctx context.Context, db sqlx.QueryerContext, age time.Duration) (count int, err error) {
	err = sqlx.GetContext(ctx, db, &count, `SELECT count(*) FROM schedule_runs WHERE created_at > now() - make_interval(secs => $1) AND state <> 'ran'`, age.Seconds())
	return count, err
}
