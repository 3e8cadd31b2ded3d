// Package schedule makes batches at set times. The due times live in PostgreSQL and are judged
// by its clock alone, so no node's clock, no lock and no restart can repeat or lose one.
package schedule

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/campaign"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/sms"
)

const shownRuns = 5

// Schedule is a schedule as its merchant sees it.
type Schedule struct {
	ID    uuid.UUID `json:"id"`
	State string    `json:"state" enum:"active,paused,finished"`
	Plan
	Recipients int         `json:"recipients,omitempty" doc:"The length of its own list"`
	Sandbox    bool        `json:"sandbox" doc:"True when it was last saved on the sandbox, and so reaches nobody"`
	NextRuns   []time.Time `json:"next_runs" doc:"The next five"`
	CreatedAt  time.Time   `json:"created_at"`
}

// stored is a schedule's row.
type stored struct {
	ID         uuid.UUID  `db:"id"`
	MerchantID uuid.UUID  `db:"merchant_id"`
	PlanJSON   []byte     `db:"plan"`
	Recipients int        `db:"recipients"`
	Sandbox    bool       `db:"sandbox"`
	Paused     bool       `db:"paused"`
	NextAt     *time.Time `db:"next_at"`
	CreatedAt  time.Time  `db:"created_at"`
	Now        time.Time  `db:"now"`

	plan     Plan
	calendar calendar
}

const selectSchedules = `SELECT id, merchant_id, plan, coalesce(jsonb_array_length(recipients), 0) AS recipients, sandbox, paused, next_at, created_at,
	clock_timestamp() AS now FROM schedules WHERE `

func (s *stored) open() (err error) {
	if err = json.Unmarshal(s.PlanJSON, &s.plan); err == nil {
		s.calendar, err = s.plan.calendar()
	}
	return err
}

func load(ctx context.Context, db sqlx.QueryerContext, condition string, args ...any) (*stored, error) {
	var s stored
	if err := sqlx.GetContext(ctx, db, &s, selectSchedules+condition, args...); errors.Is(err, sql.ErrNoRows) {
		return nil, fault.Missing("schedule")
	} else if err != nil {
		return nil, err
	}
	return &s, s.open()
}

const owned = `merchant_id = $1 AND id = $2`

func lockOwned(ctx context.Context, tx *sqlx.Tx, merchantID, id uuid.UUID) (*stored, error) {
	return load(ctx, tx, owned+` FOR NO KEY UPDATE`, merchantID, id)
}

func (s *stored) view() Schedule {
	view := Schedule{ID: s.ID, State: "active", Plan: s.plan, Recipients: s.Recipients, Sandbox: s.Sandbox, NextRuns: []time.Time{}, CreatedAt: s.CreatedAt}
	shown := *s.plan.Batch
	shown.Text, shown.Brief = shown.Category.Readable(shown.Text), shown.Category.Readable(shown.Brief)
	if view.Batch = &shown; s.NextAt == nil {
		view.State = "finished"
	} else if s.Paused {
		view.State = "paused"
	}
	for due := s.NextAt; due != nil && !s.Paused && len(view.NextRuns) < shownRuns; due = s.calendar.after(*due) {
		view.NextRuns = append(view.NextRuns, due.In(s.calendar.zone))
	}
	return view
}

// Get returns one of a merchant's schedules.
func Get(ctx context.Context, db sqlx.QueryerContext, merchantID, id uuid.UUID) (Schedule, error) {
	s, err := load(ctx, db, owned, merchantID, id)
	if err != nil {
		return Schedule{}, err
	}
	return s.view(), nil
}

// List returns up to limit schedules that came before one, newest first.
func List(ctx context.Context, db sqlx.QueryerContext, merchantID, before uuid.UUID, limit int) ([]Schedule, error) {
	var rows []*stored
	err := sqlx.SelectContext(ctx, db, &rows, selectSchedules+`merchant_id = $1 AND id < $2 ORDER BY id DESC LIMIT $3`, merchantID, before, limit)
	schedules := make([]Schedule, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		if err = rows[i].open(); err == nil {
			schedules[i] = rows[i].view()
		}
	}
	return schedules, err
}

// Create adds a schedule.
func Create(ctx context.Context, tx *sqlx.Tx, sender campaign.Sender, plan Plan) (Schedule, error) {
	s := &stored{ID: uuid.Must(uuid.NewV7()), plan: Plan{Timezone: sender.Timezone, Grace: "1h"}}
	if err := tx.GetContext(ctx, &s.Now, `SELECT now()`); err != nil {
		return Schedule{}, err
	}
	return s.save(ctx, tx, sender, plan)
}

// Update changes what changes gives. A new batch replaces the old one, but keeps its list unless it names another or an audience.
func Update(ctx context.Context, tx *sqlx.Tx, sender campaign.Sender, id uuid.UUID, changes Plan) (Schedule, error) {
	s, err := lockOwned(ctx, tx, sender.ID, id)
	if err != nil {
		return Schedule{}, err
	}
	return s.save(ctx, tx, sender, changes)
}

func (s *stored) save(ctx context.Context, tx *sqlx.Tx, sender campaign.Sender, changes Plan) (Schedule, error) {
	if old := s.plan.Batch; old != nil && changes.Batch != nil && changes.Batch.Text == old.Category.Readable(old.Text) {
		changes.Batch.Text = old.Text // as it was read back
	}
	plan := s.plan.with(changes)
	calendar, err := plan.calendar()
	if err != nil {
		return Schedule{}, err
	}
	// With the same times, one that is due at this moment stays due.
	if retimed := plan.Cron != s.plan.Cron || plan.At != s.plan.At || plan.Timezone != s.plan.Timezone; retimed || s.NextAt == nil {
		if s.NextAt = calendar.after(s.Now); s.NextAt == nil && retimed {
			return Schedule{}, fault.Invalid.New("invalid_time", "the schedule would never run: its time is past, does not exist, or is after the batch's expires_at")
		}
	}
	var recipients *string
	if changes.Batch != nil {
		if recipients, err = s.checkBatch(ctx, tx, sender, *plan.Batch); err != nil {
			return Schedule{}, err
		}
		plan.Batch = &Batch{Spec: plan.Batch.Spec}
	}
	planJSON, err := json.Marshal(plan)
	if err != nil {
		return Schedule{}, err
	}
	_, err = tx.ExecContext(ctx, `
		INSERT INTO schedules AS s (id, merchant_id, plan, recipients, sandbox, next_at) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (id) DO UPDATE SET plan = $3, recipients = CASE WHEN $7 = '' THEN coalesce($4, s.recipients) END, sandbox = $5, next_at = $6`,
		s.ID, sender.ID, string(planJSON), recipients, s.Sandbox, s.NextAt, plan.Batch.Audience)
	if err != nil {
		return Schedule{}, err
	}
	return Get(ctx, tx, sender.ID, s.ID)
}

// checkBatch refuses what would fail at every run, and returns the batch's own list as it is stored.
func (s *stored) checkBatch(ctx context.Context, tx *sqlx.Tx, sender campaign.Sender, b Batch) (*string, error) {
	switch hasList := len(b.Recipients) > 0; {
	case b.SendAt != nil:
		return nil, fault.Invalid.New("invalid_schedule", "a schedule's batch takes no send_at: give the schedule's at")
	case hasList && b.Audience != "", !hasList && b.Audience == "" && s.Recipients == 0:
		return nil, fault.Invalid.New("invalid_schedule", "give the batch either recipients or an audience")
	}
	request, err := sender.Request(ctx, tx, b.Spec)
	if err != nil {
		return nil, err
	}
	s.Sandbox = request.Sandbox != nil && *request.Sandbox
	for i, r := range b.Recipients { // so that an erasure finds them
		if number, err := request.Numbers.Parse(r.Phone); err == nil {
			b.Recipients[i].Phone = number.String()
		}
	}
	data, err := json.Marshal(b.Recipients)
	if err != nil {
		return nil, err
	}
	request.List = list.JSON(bytes.NewReader(data))
	_, rows, err := batch.Rehearse(request)
	if err != nil || len(b.Recipients) == 0 {
		return nil, err
	}
	_, err = campaign.FirstReachable(rows)
	return new(string(data)), err
}

// Pause stops a schedule's runs.
func Pause(ctx context.Context, tx *sqlx.Tx, merchantID, id uuid.UUID) (Schedule, error) {
	if _, err := tx.ExecContext(ctx, `UPDATE schedules SET paused = true WHERE `+owned, merchantID, id); err != nil {
		return Schedule{}, err
	}
	return Get(ctx, tx, merchantID, id)
}

// Resume lets a schedule go on. The times that passed in its pause are not made up for.
func Resume(ctx context.Context, tx *sqlx.Tx, merchantID, id uuid.UUID) (Schedule, error) {
	s, err := lockOwned(ctx, tx, merchantID, id)
	if err != nil {
		return Schedule{}, err
	} else if s.Paused {
		s.NextAt = s.calendar.after(s.Now)
	}
	s.Paused = false
	_, err = tx.ExecContext(ctx, `UPDATE schedules SET paused = false, next_at = $2 WHERE id = $1`, id, s.NextAt)
	return s.view(), err
}

// Delete removes a schedule and its history. Its batches stay.
func Delete(ctx context.Context, tx *sqlx.Tx, merchantID, id uuid.UUID) (Schedule, error) {
	s, err := lockOwned(ctx, tx, merchantID, id)
	if err != nil {
		return Schedule{}, err
	}
	s.NextAt = nil
	_, err = tx.ExecContext(ctx, `DELETE FROM schedules WHERE id = $1`, id)
	return s.view(), err
}

// Erase takes a person off the lists of the schedules in a scope.
func Erase(ctx context.Context, db sqlx.ExecerContext, scope batch.Scope, phone sms.Number) error {
	_, err := db.ExecContext(ctx, `
		UPDATE schedules SET recipients = jsonb_path_query_array(recipients, '$[*] ? (@.phone != $phone)', jsonb_build_object('phone', $3::text))
		WHERE ($1 OR merchant_id = $2) AND recipients @> jsonb_build_array(jsonb_build_object('phone', $3::text))`,
		scope.All, scope.MerchantID, phone.String())
	return err
}
