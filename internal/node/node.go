// Package node keeps the roster of live processes in PostgreSQL, where it can be
// read just when it is needed: while Redis is down.
package node

import (
	"cmp"
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/pause"
)

// Role is a kind of node.
type Role string

// The roles.
const (
	API       Role = "api"
	Scheduler Role = "scheduler"
	Worker    Role = "worker"
)

const beatInterval = time.Second

// Roster is this node's entry, and its view of the others.
type Roster struct {
	db     *sqlx.DB
	id     uuid.UUID
	role   Role
	report atomic.Pointer[Report]
	counts atomic.Pointer[map[Role]int]

	stop    context.CancelFunc
	stopped chan struct{}
}

// Join enters this process, until [Roster.Leave].
func Join(ctx context.Context, db *sqlx.DB, role Role) (*Roster, error) {
	r := &Roster{db: db, id: uuid.New(), role: role, stopped: make(chan struct{})}
	if _, err := db.ExecContext(ctx, `DELETE FROM nodes WHERE seen_at < now() - interval '1 hour'`); err != nil {
		return nil, err
	}
	if err := r.beat(ctx); err != nil {
		return nil, err
	}
	ctx, r.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(r.stopped)
		for pause.For(ctx, beatInterval) == nil {
			_ = r.beat(ctx) // without the database the last counts stand
		}
	}()
	return r, nil
}

func (r *Roster) beat(ctx context.Context) error {
	report, _ := json.Marshal(cmp.Or(r.report.Load(), &Report{})) // this type always can be
	var others []Role
	// The longer life for those seen just before our own last beat keeps an outage of
	// the database from emptying the roster.
	err := r.db.SelectContext(ctx, &others, `
		WITH beat AS (INSERT INTO nodes VALUES ($1, $2, now(), $3) ON CONFLICT (id) DO UPDATE SET seen_at = now(), report = $3)
		SELECT role FROM nodes WHERE id <> $1
			AND seen_at > coalesce((SELECT seen_at FROM nodes WHERE id = $1), now()) - interval '10 seconds'`, r.id, r.role, string(report))
	if err != nil {
		return err
	}
	counts := map[Role]int{r.role: 1}
	for _, role := range others {
		counts[role]++
	}
	r.counts.Store(&counts)
	return nil
}

// Role returns this node's own.
func (r *Roster) Role() Role { return r.role }

// Count returns how many nodes have a role. One that has died counts for some seconds more.
func (r *Roster) Count(role Role) int { return (*r.counts.Load())[role] }

// Leave takes this process off the roster.
func (r *Roster) Leave() error {
	r.stop()
	<-r.stopped
	_, err := r.db.Exec(`DELETE FROM nodes WHERE id = $1`, r.id)
	return err
}
