package housekeeping

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/schedule"
)

// Restored is what [AfterRestore] did.
type Restored struct {
	// Batches leaves out those of single messages.
	Batches   []uuid.UUID `json:"batches"`
	Unknown   int         `json:"unknown"`
	Schedules int         `json:"schedules"`
}

// AfterRestore keeps a database that was restored from a backup from sending what may have been sent since.
func AfterRestore(ctx context.Context, db *sqlx.DB) (r Restored, err error) {
	if nodes, err := node.List(ctx, db); err != nil {
		return r, err
	} else if len(nodes) > 0 {
		return r, errors.New("a role has used this database in the last 10 seconds: stop them all, and try again")
	}
	if r.Batches, r.Unknown, err = batch.DoubtOpen(ctx, db); err == nil {
		r.Schedules, err = schedule.SkipDue(ctx, db)
	}
	return r, err
}
