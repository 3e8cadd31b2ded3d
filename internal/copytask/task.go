package copytask

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/fault"
)

// MaxItems is the most briefs in one task.
const MaxItems = 10_000

// Task is many briefs that were given together.
type Task struct {
	ID        uuid.UUID `json:"id" db:"id"`
	State     string    `json:"state" db:"state" enum:"running,finished"`
	Total     int       `json:"total" db:"total"`
	Counts    `json:"counts"`
	CreatedAt time.Time `json:"created_at" db:"created_at"`
}

// Counts are of a task's items.
type Counts struct {
	Pending int `json:"pending" db:"pending"`
	Done    int `json:"done" db:"done"`
	Failed  int `json:"failed" db:"failed"`
	Dead    int `json:"dead" db:"dead"`
}

// Create stores a task. Only operators see an operator's.
func Create(ctx context.Context, tx *sqlx.Tx, scope batch.Scope, commissions []copywriter.Commission) (Task, error) {
	id := uuid.Must(uuid.NewV7())
	_, err := tx.ExecContext(ctx, `INSERT INTO generation_tasks (id, merchant_id, total) VALUES ($1, CASE WHEN NOT $2 THEN $3::uuid END, $4)`,
		id, scope.All, scope.MerchantID, len(commissions))
	if err == nil {
		err = Order(ctx, tx, id, false, maps.Collect(slices.All(commissions)))
	}
	if err != nil {
		return Task{}, err
	}
	return Get(ctx, tx, scope, id)
}

const selectTasks = `
	SELECT id, total, created_at, counts.*, CASE WHEN pending > 0 THEN 'running' ELSE 'finished' END AS state FROM generation_tasks, LATERAL (
		SELECT count(*) FILTER (WHERE state = 'pending') AS pending, count(*) FILTER (WHERE state = 'done') AS done,
			count(*) FILTER (WHERE state = 'failed') AS failed, count(*) FILTER (WHERE state = 'dead') AS dead
		FROM generation_items WHERE task_id = id) counts WHERE `

// Get returns one task.
func Get(ctx context.Context, db sqlx.QueryerContext, scope batch.Scope, id uuid.UUID) (Task, error) {
	var found []Task
	if err := sqlx.SelectContext(ctx, db, &found, selectTasks+scope.Narrowing()+` AND id = $2`, scope.MerchantID, id); err != nil {
		return Task{}, err
	} else if found == nil {
		return Task{}, fault.Missing("task")
	}
	return found[0], nil
}

// List returns up to limit tasks that came before one, newest first.
func List(ctx context.Context, db sqlx.QueryerContext, scope batch.Scope, before uuid.UUID, limit int) (tasks []Task, err error) {
	err = sqlx.SelectContext(ctx, db, &tasks, selectTasks+scope.Narrowing()+` AND id < $2 ORDER BY id DESC LIMIT $3`, scope.MerchantID, before, limit)
	return tasks, err
}

// Prune deletes one task that is older than age and has nothing pending, and returns how many items it had.
func Prune(ctx context.Context, db sqlx.ExecerContext, age time.Duration) (int64, error) {
	result, err := db.ExecContext(ctx, `
		WITH task AS (
			DELETE FROM generation_tasks WHERE id = (
				SELECT id FROM generation_tasks t WHERE created_at < now() - make_interval(secs => $1)
					AND NOT EXISTS (SELECT FROM generation_items WHERE task_id = t.id AND state = 'pending') ORDER BY id LIMIT 1) RETURNING id)
		DELETE FROM generation_items WHERE task_id = (SELECT id FROM task)`, age.Seconds())
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
