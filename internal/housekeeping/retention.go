// Package housekeeping takes data away: old batches, and all that is known of one person.
package housekeeping

import (
	"context"
	"errors"
	"time"

	"github.com/volley/volley/internal/copytask"
	"github.com/volley/volley/internal/copywriter"

	"github.com/volley/volley/internal/inbound"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/schedule"
)

// Retention is how long batches are kept.
type Retention struct {
	Days *int `json:"days" minimum:"1" maximum:"36500" doc:"How long a batch is kept after it has ended. Null keeps everything."`
}

// GetRetention returns the operator's choice.
func GetRetention(ctx context.Context, db sqlx.QueryerContext) (r Retention, err error) {
	err = sqlx.GetContext(ctx, db, &r.Days, `SELECT (SELECT days FROM retention)`)
	return r, err
}

// SetRetention stores it.
func SetRetention(ctx context.Context, db sqlx.ExecerContext, r Retention) (err error) {
	if r.Days == nil {
		_, err = db.ExecContext(ctx, `DELETE FROM retention`)
	} else {
		_, err = db.ExecContext(ctx, `INSERT INTO retention (days) VALUES ($1) ON CONFLICT (only_row) DO UPDATE SET days = $1`, r.Days)
	}
	return err
}

// Prune deletes the batches, runs, replies and generations that are past the retention. It reads that again at each step.
func Prune(ctx context.Context, db *sqlx.DB) error {
	for {
		const forEver = 200 * 365 // and yet a batch that is half gone goes
		days := forEver
		if r, err := GetRetention(ctx, db); err != nil {
			return err
		} else if r.Days != nil {
			days = *r.Days
		}
		age := time.Duration(days) * 24 * time.Hour
		batches, err := batch.Prune(ctx, db, age)
		more := batches > 0
		for _, prune := range []func(context.Context, sqlx.ExecerContext, time.Duration) (int64, error){
			schedule.PruneRuns, inbound.PruneReplies, copywriter.Prune, copytask.Prune,
		} {
			count, pruneErr := prune(ctx, db, age)
			more, err = more || count > 0, errors.Join(err, pruneErr)
		}
		if err != nil || !more {
			return err
		}
	}
}
