package httpapi

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/schedule"
)

// maxScheduleBytes leaves room for a schedule's own list.
const maxScheduleBytes = 16 << 20

func (s *server) createSchedule(ctx context.Context, input *creation[schedule.Plan]) (schedule.Schedule, error) {
	sender, err := s.sender(ctx)
	if err != nil {
		return schedule.Schedule{}, err
	}
	return create(ctx, s.DB, "schedules", input, func(tx *sqlx.Tx) (schedule.Schedule, error) { return schedule.Create(ctx, tx, sender, input.Body) })
}

func (s *server) updateSchedule(ctx context.Context, input *update[schedule.Plan]) (schedule.Schedule, error) {
	sender, err := s.sender(ctx)
	if err != nil {
		return schedule.Schedule{}, err
	}
	return changeOwn(s, "schedule", func(ctx context.Context, tx *sqlx.Tx, _, id uuid.UUID) (schedule.Schedule, error) {
		return schedule.Update(ctx, tx, sender, id, input.Body)
	})(ctx, &input.ByID)
}

type runInput struct {
	ByID
	Idempotent
}

func (s *server) runSchedule(ctx context.Context, input *runInput) (schedule.Run, error) {
	id, err := input.uuid("schedule")
	if err != nil {
		return schedule.Run{}, err
	}
	return idempotency.Do(ctx, s.DB, input.request(ctx, "runs", id[:]), func(tx *sqlx.Tx) (schedule.Run, error) {
		return schedule.RunNow(ctx, tx, s.Policy.Words(), caller(ctx).ID(), id)
	})
}

type runsInput struct {
	ByID
	Paging
}

func (s *server) listRuns(ctx context.Context, input *runsInput) (Page[schedule.Run], error) {
	id, err := input.uuid("schedule")
	if err != nil {
		return Page[schedule.Run]{}, err
	}
	return pageOf(input.Paging, time.Now().AddDate(100, 0, 0), func(cursor string) (time.Time, error) { return time.Parse(time.RFC3339, cursor) },
		func(run schedule.Run) string { return run.ScheduledFor.UTC().Format(time.RFC3339Nano) },
		func(before time.Time, limit int) ([]schedule.Run, error) {
			return schedule.Runs(ctx, s.DB, caller(ctx).ID(), id, before, limit)
		})
}
