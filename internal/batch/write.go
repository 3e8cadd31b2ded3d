package batch

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/volley/volley/jobs"
	"github.com/volley/volley/outbox"
)

// guard is a claim, and the number of writes made under claims so far.
type guard struct {
	claim *uuid.UUID // nil for a writer who has locked the row
	step  int
}

// With either of these nothing was written, and the claim stands.
var (
	// ErrOverQuota means that the merchant's daily quota does not cover a mark.
	ErrOverQuota = errors.New("the daily quota is spent")
	// ErrStopped means that the batch is not running any more, or that what the mark rests on has to be read again.
	ErrStopped = errors.New("the batch was stopped")
)

func refusalOf(err error) error {
	if pq.As(err, "VQ001") != nil { // from spend_daily_quota
		return ErrOverQuota
	} else if refused := pq.As(err); refused != nil && (refused.Constraint == "coupon_stock" || refused.Table == "coupon_codes") {
		return ErrStopped // another took those codes first
	}
	return err
}

// marking is what sets the write before a hand-over apart from the others.
type marking struct {
	set, urgent bool
	Spending
}

// Spending is what a mark takes.
type Spending struct {
	// Parts are from the daily quota.
	Parts int
	// Codes are new ones of the batch's coupon.
	Codes Grants
}

// Grants are new codes of a coupon, as the columns that issue_coupon_codes takes.
type Grants struct{ Codes, Phones, Nths pq.Int64Array }

// writeChanges moves the counts, appends to the log, indexes new carrier ids, enters the usage,
// spends the daily quota, moves coupon codes and tells the webhooks, all or nothing. A mark needs a running batch, so a pause holds from
// its commit on. Under a claim it writes once, however often it is sent: the second column, the
// step as the statement found it, tells a repeat from a refusal.
var writeChanges = `
	WITH batch AS (
		SELECT merchant_id, coalesce(sandbox, false) AS sandbox, state, coupon_id FROM batches WHERE id = $1
	), slice AS (
		UPDATE slices SET version = version + 1, step = step + ($3::uuid IS NOT NULL)::int, ` + eachState("%[1]s = %[1]s + ($5::int[])[%[2]d]") + `
		WHERE batch_id = $1 AND number = $2 AND ($3::uuid IS NULL OR claim = $3 AND step = $4)
			AND (NOT $9::boolean OR NOT stale AND (SELECT state FROM batch) = 'running')
		RETURNING version
	), logged AS (
		INSERT INTO slice_log (batch_id, slice, version, changes) SELECT $1, $2, version, $6 FROM slice
	), indexed AS (
		INSERT INTO message_carrier_ids (batch_id, position, carrier_id)
		SELECT $1, unnest($7::int[]), unnest($8::text[]) FROM slice
	), used AS (
		INSERT INTO usage_entries
		SELECT to_timestamp(n[1]), merchant_id, channel, sandbox, n[2], n[3], n[4], n[5], n[6], n[7], n[8], n[9], n[10]
		FROM slice, batch, unnest($12::text[]) WITH ORDINALITY AS e (channel, i), LATERAL (SELECT ($13::bigint[])[10 * i - 9:10 * i] AS n) numbers
	)
	SELECT EXISTS (SELECT FROM slice),
		coalesce((SELECT step FROM slices WHERE batch_id = $1 AND number = $2 AND claim = $3), -1),
		(SELECT spend_daily_quota(merchant_id, sandbox, $10, $11) FROM slice, batch WHERE $11::bigint > 0),
		(SELECT return_coupon_codes(coupon_id, $1, $14) FROM slice, batch WHERE $14::bigint[] IS NOT NULL),
		(SELECT issue_coupon_codes(coupon_id, $1, $15, $16, $17) FROM slice, batch WHERE $15::bigint[] IS NOT NULL),
		(SELECT emit_event(merchant_id, 'message.outcomes', jsonb_build_object('batch_id', $1::uuid, 'slice', $2::int, 'versions', ARRAY[version]))
			FROM slice, batch WHERE $18::boolean)`

// write stores changes, each for another message, and the dead letters that they
// call for; with any of those, db has to be a transaction. It leaves s as it was.
func (s *Slice) write(ctx context.Context, db outbox.DB, g guard, changes []Change, mark marking) error {
	moves := make(pq.Int64Array, len(States))
	var positions, returned pq.Int64Array
	var carrierIDs pq.StringArray
	var letters []jobs.DeadLetter
	var used ledger
	var settles bool
	for i := range changes {
		index, before, after := changes[i].Index, &s.Statuses[changes[i].Index], &changes[i].Status
		moves[before.State.code()]--
		moves[after.State.code()]++
		settles = settles || after.isOutcomeAfter(before)
		used.enter(before, -1)
		used.enter(after, 1)
		for _, id := range after.CarrierIDs[len(before.CarrierIDs):] {
			positions, carrierIDs = append(positions, int64(s.Position(index))), append(carrierIDs, id)
		}
		if before.Code != 0 && after.Code == 0 {
			returned = append(returned, int64(before.Code))
		}
		if after.State == Dead {
			letters = append(letters, jobs.DeadLetter{
				ID: s.MessageID(index), Kind: KindMessage, Subject: s.batchText,
				Cause: jobs.Cause{Reason: after.Reason, Detail: after.Detail}, Attempts: after.Attempts,
			})
		}
	}

	var written bool
	var step int
	err := db.QueryRowContext(ctx, writeChanges, s.batchID, s.number, g.claim, g.step, moves, packChanges(changes), positions, carrierIDs,
		mark.set, mark.urgent, mark.Parts, used.channels, used.numbers, returned, mark.Codes.Codes, mark.Codes.Phones, mark.Codes.Nths, settles,
	).Scan(&written, &step, new(sql.NullInt64), new([]byte), new([]byte), new([]byte))
	switch {
	case err != nil:
		return fmt.Errorf("record message states: %w", refusalOf(err))
	case written && len(letters) > 0:
		return jobs.Bury(ctx, db, letters...)
	case written || step == g.step+1:
		return nil
	case mark.set && step == g.step:
		return ErrStopped
	}
	return ErrClaimLost
}
