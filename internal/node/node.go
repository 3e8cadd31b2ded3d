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
	view   atomic.Pointer[view]
	// fallback, if set, says whether the node's limits hold in local memory.
	fallback atomic.Pointer[func() bool]

	stop    context.CancelFunc
	stopped chan struct{}
}

// view is the fleet at one beat.
type view struct {
	counts map[Role]int
	// apart counts the others of this node's role that have lost Redis.
	apart int
	// apartSince is when this node said so of itself, if it still does.
	apartSince time.Time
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
	own := *cmp.Or(r.report.Load(), &Report{})
	own.Fallback = r.Fallback()
	report, _ := json.Marshal(own) // this type always can be
	var others []struct {
		Role     Role
		Fallback bool
	}
	// The longer life for those seen just before our own last beat keeps an outage of
	// the database from emptying the roster.
	err := r.db.SelectContext(ctx, &others, `
		WITH beat AS (INSERT INTO nodes VALUES ($1, $2, now(), $3) ON CONFLICT (id) DO UPDATE SET seen_at = now(), report = $3)
		SELECT role, report->'limiter_fallback' = 'true' AS fallback FROM nodes WHERE id <> $1
			AND seen_at > coalesce((SELECT seen_at FROM nodes WHERE id = $1), now()) - interval '10 seconds'`, r.id, r.role, string(report))
	if err != nil {
		return err
	}
	next := view{counts: map[Role]int{r.role: 1}}
	for _, other := range others {
		if next.counts[other.Role]++; other.Role == r.role && other.Fallback {
			next.apart++
		}
	}
	if own.Fallback {
		next.apartSince = cmp.Or(r.view.Load().apartSince, time.Now())
	}
	r.view.Store(&next)
	return nil
}

// FollowFallback has each beat tell the others whether this node has lost Redis.
func (r *Roster) FollowFallback(fallback func() bool) { r.fallback.Store(&fallback) }

// Fallback reports whether it has.
func (r *Roster) Fallback() bool {
	fallback := r.fallback.Load()
	return fallback != nil && (*fallback)()
}

// Apart returns how many others of this node's role have lost Redis.
func (r *Roster) Apart() int { return r.view.Load().apart }

// KnownApart reports whether the others of this node's role have had time to learn that it has lost
// Redis, or have all lost it too.
func (r *Roster) KnownApart() bool {
	v := r.view.Load()
	return v.apart == v.counts[r.role]-1 || !v.apartSince.IsZero() && time.Since(v.apartSince) > beatInterval*5/4
}

// Role returns this node's own.
func (r *Roster) Role() Role { return r.role }

// Count returns how many nodes have a role. One that has died counts for some seconds more.
func (r *Roster) Count(role Role) int { return r.view.Load().counts[role] }

// Leave takes this process off the roster.
func (r *Roster) Leave() error {
	r.stop()
	<-r.stopped
	_, err := r.db.Exec(`DELETE FROM nodes WHERE id = $1`, r.id)
	return err
}
