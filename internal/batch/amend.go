package batch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/outbox"
)

// amend changes a slice from outside a claim, under its row lock. A worker may
// hold the slice meanwhile, so decide must leave pending and sending messages alone.
func amend(ctx context.Context, tx *sqlx.Tx, batchID uuid.UUID, number int, decide func(*Slice) []Change) (changed int, err error) {
	if err := dropTally(ctx, tx, batchID); err != nil {
		return 0, err
	}
	slice, err := loadSlice(ctx, tx, batchID, number, " FOR UPDATE")
	if err != nil {
		return 0, err
	}
	changes := decide(slice)
	if len(changes) == 0 {
		return 0, nil
	}
	return len(changes), slice.write(ctx, tx, guard{}, changes, marking{})
}

// amendDead changes those of a batch's messages that are dead, and returns the slices that it touched.
func amendDead(ctx context.Context, tx *sqlx.Tx, ids []MessageID, change func(Status) Status) (touched []int, err error) {
	bySlice := map[int][]MessageID{}
	for _, id := range ids {
		bySlice[id.slice()] = append(bySlice[id.slice()], id)
	}
	for _, number := range slices.Sorted(maps.Keys(bySlice)) {
		changed, err := amend(ctx, tx, ids[0].Batch, number, func(s *Slice) (changes []Change) {
			for _, id := range bySlice[number] {
				if status := s.Statuses[id.index()]; status.State == Dead {
					changes = append(changes, Change{Index: id.index(), Status: change(status)})
				}
			}
			return changes
		})
		if err != nil {
			return nil, err
		} else if changed > 0 {
			touched = append(touched, number)
		}
	}
	return touched, nil
}

// Replay makes dead messages pending again, with three new retries. The batch has to
// be locked, and not cancelled. A paused one stays paused.
func (h *Header) Replay(ctx context.Context, tx *sqlx.Tx, ids []MessageID) error {
	touched, err := amendDead(ctx, tx, ids, func(status Status) Status {
		status.Failures = 0
		return status.To(Pending, "", "")
	})
	if err != nil || len(touched) == 0 {
		return err
	}
	_, err = tx.ExecContext(ctx, `
		WITH reopened AS (UPDATE slices SET due_at = now() WHERE batch_id = $1 AND number = ANY($2))
		UPDATE batches SET state = CASE state WHEN 'finished' THEN 'running' ELSE state END, finished_at = NULL, fault_reason = '', fault_detail = ''
		WHERE id = $1`, h.ID, touched)
	if err != nil {
		return fmt.Errorf("reopen the batch: %w", err)
	}
	switch h.State {
	case Finished:
		return h.start(ctx, tx, len(touched))
	case Running:
		return h.addSpares(ctx, tx, len(touched))
	}
	return nil
}

// Discard makes dead messages failed. The batch has to be locked.
func (*Header) Discard(ctx context.Context, tx *sqlx.Tx, ids []MessageID) error {
	_, err := amendDead(ctx, tx, ids, func(status Status) Status { return status.To(Failed, ReasonDiscarded, status.Detail) })
	return err
}

// SettleLate records the carrier's final answers to a worker that had been
// given up for dead, where its messages are still unknown.
func (h *Held) SettleLate(ctx context.Context, answers []Change) error {
	return postgres.InTx(ctx, h.db, func(tx *sqlx.Tx) error {
		_, err := amend(ctx, tx, h.batchID, h.number, func(s *Slice) []Change {
			return slices.DeleteFunc(answers, func(answer Change) bool {
				final := answer.Status.State == Sent || answer.Status.State == Failed
				stored := &s.Statuses[answer.Index]
				return !final || stored.Reason != ReasonWorkerLost || stored.ResentIn != "" || len(stored.CarrierIDs) > len(answer.Status.CarrierIDs) || stored.Receipted != 0
			})
		})
		return err
	})
}

type claimRow struct {
	BatchID uuid.UUID `db:"batch_id"`
	Number  int       `db:"number"`
	JobID   int64     `db:"job_id"`
	Claim   uuid.UUID `db:"claim"`
}

// Sweep takes back the slices whose jobs' runs have ended without releasing them.
// What was being sent becomes unknown; it returns how many messages that is.
func Sweep(ctx context.Context, db *sqlx.DB) (unknown int, err error) {
	var claims []claimRow
	if err := db.SelectContext(ctx, &claims, `SELECT batch_id, number, job_id, claim FROM slices WHERE claim IS NOT NULL`); err != nil || len(claims) == 0 {
		return 0, err
	}
	leases := make([]outbox.Lease, len(claims))
	for i, claim := range claims {
		leases[i] = outbox.Lease{ID: claim.JobID, Token: claim.Claim}
	}
	held, err := outbox.Held(ctx, db, leases)
	if err != nil {
		return 0, err
	}
	for _, claim := range claims {
		if held[claim.Claim] {
			continue
		}
		err = errors.Join(err, postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
			lost, err := claim.takeBack(ctx, tx)
			unknown += lost
			return err
		}))
	}
	return unknown, err
}

func (c claimRow) takeBack(ctx context.Context, tx *sqlx.Tx) (unknown int, err error) {
	h, err := Lock(ctx, tx, Everything, c.BatchID)
	if err != nil {
		return 0, err
	}
	var taken []int
	err = tx.SelectContext(ctx, &taken, `
		UPDATE slices SET job_id = NULL, claim = NULL, due_at = CASE WHEN pending > 0 THEN now() END
		WHERE batch_id = $1 AND number = $2 AND claim = $3 RETURNING number`, c.BatchID, c.Number, c.Claim)
	if err != nil || len(taken) == 0 { // released in the meantime
		return 0, err
	}
	unknown, err = amend(ctx, tx, c.BatchID, c.Number, func(s *Slice) []Change {
		return s.Each(Sending, func(status Status) Status {
			return status.To(Unknown, ReasonWorkerLost, "the worker stopped before it recorded the carrier's answer")
		})
	})
	if err != nil {
		return 0, err
	}
	_, err = h.finish(ctx, tx)
	return unknown, err
}
