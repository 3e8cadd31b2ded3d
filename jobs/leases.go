package jobs

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley/outbox"
)

// ErrLeaseLost is the cause with which a job's context ends when the job has
// been given to another worker.
var ErrLeaseLost = errors.New("the job was given to another worker")

// leases renews the leases of all running jobs in one statement.
type leases struct {
	db     *sql.DB
	length time.Duration
	logger *slog.Logger

	mu      sync.Mutex
	running map[outbox.Lease]context.CancelCauseFunc
}

func newLeases(db *sql.DB, length time.Duration, logger *slog.Logger) *leases {
	return &leases{db: db, length: length, logger: logger, running: map[outbox.Lease]context.CancelCauseFunc{}}
}

// hold keeps lease alive until release. The context ends if it is lost.
func (l *leases) hold(ctx context.Context, lease outbox.Lease) (held context.Context, release func()) {
	held, cancel := context.WithCancelCause(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running[lease] = cancel
	return held, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.running, lease)
		cancel(nil)
	}
}

func (l *leases) renewUntil(ctx context.Context) {
	ticker := time.NewTicker(l.length / 5)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			l.renew(ctx)
		}
	}
}

func (l *leases) renew(ctx context.Context) {
	l.mu.Lock()
	running := maps.Clone(l.running)
	l.mu.Unlock()
	if len(running) == 0 {
		return
	}
	held, err := outbox.Renew(ctx, l.db, slices.Collect(maps.Keys(running)), l.length)
	if err != nil {
		if ctx.Err() == nil {
			l.logger.Warn("cannot renew the leases of running jobs", "error", err)
		}
		return
	}
	for lease, cancel := range running {
		if !held[lease.Token] {
			cancel(ErrLeaseLost)
		}
	}
}
