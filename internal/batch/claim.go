package batch

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/outbox"
)

// ErrClaimLost means that the slice was taken back, as from a dead worker.
var ErrClaimLost = errors.New("the claim on the slice was lost")

// Held is a slice that one run of a job has claimed. Only that run may move its
// pending and sending messages, and only while the job's lease lasts.
type Held struct {
	*Slice
	db     *sqlx.DB
	header *Header

	mu    sync.Mutex
	guard guard
	// broken is the error after which the statuses here may differ from those stored.
	broken error
	// putOff is the end of the first wait that [Held.PutOff] has set, and waitReason its reason.
	putOff     time.Time
	waitReason string
}

// Claim takes the batch's first slice that is due and free. It returns nil when there is none.
func (h *Header) Claim(ctx context.Context, db *sqlx.DB, lease outbox.Lease) (*Held, error) {
	return h.claim(ctx, db, lease, `due_at <= now()`)
}

// ClaimOpen is [Header.Claim] for a batch that is being closed: it also takes a slice that waits.
func (h *Header) ClaimOpen(ctx context.Context, db *sqlx.DB, lease outbox.Lease) (*Held, error) {
	return h.claim(ctx, db, lease, `due_at IS NOT NULL`)
}

func (h *Header) claim(ctx context.Context, db *sqlx.DB, lease outbox.Lease, condition string) (*Held, error) {
	var row sliceRow
	err := db.GetContext(ctx, &row, `
		UPDATE slices SET job_id = $2, claim = $3, stale = false
		WHERE batch_id = $1 AND number = (
			SELECT number FROM slices WHERE batch_id = $1 AND `+condition+` AND claim IS NULL
			ORDER BY number LIMIT 1 FOR UPDATE SKIP LOCKED)
		RETURNING `+sliceColumns, h.ID, lease.ID, lease.Token)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("claim a slice: %w", err)
	}
	slice, err := row.open(ctx, db, h.ID)
	if err != nil {
		return nil, err
	}
	return &Held{Slice: slice, db: db, header: h, guard: guard{claim: &lease.Token, step: row.Step}}, nil
}

// Commit makes changes durable, and then shows them in the slice. It keeps trying
// through an outage until ctx ends. After an error every later call fails too.
// Goroutines may call it at once, for different messages.
func (h *Held) Commit(ctx context.Context, changes []Change) error {
	return h.commit(ctx, changes, marking{})
}

// Mark is the [Held.Commit] before a hand-over, which also spends. After [ErrOverQuota] or [ErrStopped] all is as it was.
func (h *Held) Mark(ctx context.Context, changes []Change, spending Spending) error {
	return h.commit(ctx, changes, marking{set: true, urgent: h.header.Urgent(), Spending: spending})
}

func (h *Held) commit(ctx context.Context, changes []Change, mark marking) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.broken != nil || len(changes) == 0 {
		return h.broken
	}
	err := postgres.Persist(ctx, func() error {
		if !slices.ContainsFunc(changes, func(c Change) bool { return c.Status.State == Dead }) {
			return h.write(ctx, h.db, h.guard, changes, mark)
		}
		return postgres.InTx(ctx, h.db, func(tx *sqlx.Tx) error { return h.write(ctx, tx, h.guard, changes, mark) })
	})
	if err != nil {
		if !errors.Is(err, ErrOverQuota) && !errors.Is(err, ErrStopped) {
			h.broken = err
		}
		return err
	}
	h.guard.step++
	for _, change := range changes {
		h.Statuses[change.Index] = change.Status
	}
	return nil
}

// PutOff makes a pending message wait for something that may change, and so writes nothing to its status.
func (h *Held) PutOff(index int, until time.Time, reason string) {
	if h.Statuses[index].NotBefore = until; h.waitReason == "" || until.Before(h.putOff) {
		h.putOff, h.waitReason = until, reason
	}
}

// Release gives the slice back, due again when its first pending message is. If
// it fails, the sweeper takes the slice back once the job's run has ended.
func (h *Held) Release(ctx context.Context) error {
	if h.broken != nil {
		return h.broken
	}
	pending, reason, due := 0, "retry", time.Now().Add(24*time.Hour)
	if expiry := h.header.ExpiresAt; expiry != nil && expiry.Before(due) {
		due = *expiry
	}
	for i := range h.Statuses {
		if status := &h.Statuses[i]; status.State == Pending {
			if pending++; status.NotBefore.Before(due) {
				if due, reason = status.NotBefore, "retry"; status.Reason == ReasonChannelUnavailable {
					reason = status.Reason
				}
			}
		}
	}
	if due.Equal(h.putOff) {
		reason = h.waitReason
	}
	// More pending than we know of means a replay meanwhile. The wait is given as a
	// length, so that the two clocks need not agree.
	return postgres.Persist(ctx, func() error {
		_, err := h.db.ExecContext(ctx, `
			UPDATE slices SET job_id = NULL, claim = NULL, step = step + 1, wait_reason = $7,
				due_at = CASE WHEN pending = 0 THEN NULL WHEN pending = $5 AND NOT stale THEN now() + make_interval(secs => $6) ELSE now() END
			WHERE batch_id = $1 AND number = $2 AND claim = $3 AND step = $4 AND sending = 0`,
			h.batchID, h.number, h.guard.claim, h.guard.step, pending, max(time.Until(due), 0).Seconds(), reason)
		return err
	})
}
