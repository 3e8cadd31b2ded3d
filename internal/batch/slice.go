package batch

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/jobs"
	"github.com/volley/volley/outbox"
)

// sliceSize is part of the stored format: a position's slice follows from it.
const sliceSize = 1000

// KindMessage is the kind of a dead message's dead letter. The letter has the
// message's id, and the batch as its subject.
const KindMessage = "message"

// Slice is a run of a batch's messages, as they stood when it was read.
type Slice struct {
	Recipients []Recipient
	Statuses   []Status

	batchID   uuid.UUID
	batchText string
	number    int
	// updatedAt is when each status was written. It is nil while the log is empty.
	updatedAt []time.Time
}

// sliceRow is what a slice is read from.
type sliceRow struct {
	Number     int    `db:"number"`
	Size       int    `db:"size"`
	Version    int    `db:"version"`
	Step       int    `db:"step"`
	Recipients []byte `db:"recipients"`
}

const sliceColumns = `number, size, version, step, recipients`

// MessageID returns the id of the message at index.
func (s *Slice) MessageID(index int) string { return messageID(s.batchText, s.Position(index)) }

// Position returns where the message at index stands in the batch.
func (s *Slice) Position(index int) int { return s.number*sliceSize + index }

// Each returns a change for every message in a state.
func (s *Slice) Each(state State, change func(Status) Status) (changes []Change) {
	for i := range s.Statuses {
		if s.Statuses[i].State == state {
			changes = append(changes, Change{Index: i, Status: change(s.Statuses[i])})
		}
	}
	return changes
}

func loadSlice(ctx context.Context, db sqlx.QueryerContext, batchID uuid.UUID, number int, locking string) (*Slice, error) {
	var row sliceRow
	err := sqlx.GetContext(ctx, db, &row, `SELECT `+sliceColumns+` FROM slices WHERE batch_id = $1 AND number = $2`+locking, batchID, number)
	if err != nil {
		return nil, fmt.Errorf("read slice %d of batch %s: %w", number, batchID, err)
	}
	return row.open(ctx, db, batchID)
}

func (row sliceRow) open(ctx context.Context, db sqlx.QueryerContext, batchID uuid.UUID) (*Slice, error) {
	recipients, err := unpackRecipients(row.Recipients, row.Size)
	if err != nil {
		return nil, err
	}
	s := &Slice{Recipients: recipients, Statuses: make([]Status, row.Size), batchID: batchID, batchText: batchID.String(), number: row.Number}
	for i, recipient := range recipients {
		if s.Statuses[i].State = Pending; recipient.Skip != nil {
			s.Statuses[i] = Status{State: Skipped, Reason: recipient.Skip.Reason, Detail: recipient.Skip.Detail}
		}
	}
	if row.Version == 0 {
		return s, nil
	}
	return s, s.readLog(ctx, db)
}

func (s *Slice) readLog(ctx context.Context, db sqlx.QueryerContext) error {
	rows, err := db.QueryContext(ctx,
		`SELECT written_at, changes FROM slice_log WHERE batch_id = $1 AND slice = $2 ORDER BY version`, s.batchID, s.number)
	if err != nil {
		return err
	}
	defer rows.Close()
	s.updatedAt = make([]time.Time, len(s.Statuses))
	for rows.Next() {
		var writtenAt time.Time
		var changes []byte
		if err := rows.Scan(&writtenAt, &changes); err != nil {
			return err
		}
		err := unpackChanges(changes, len(s.Statuses), func(change Change) {
			s.Statuses[change.Index], s.updatedAt[change.Index] = change.Status, writtenAt
		})
		if err != nil {
			return err
		}
	}
	return rows.Err()
}

// guard is a claim, and the number of writes made under claims so far.
type guard struct {
	claim *uuid.UUID // nil for a writer who has locked the row
	step  int
}

// ErrOverQuota means that the merchant's daily quota does not cover a write, and nothing was written.
var ErrOverQuota = errors.New("the daily quota is spent")

func quotaError(err error) error {
	if pq.As(err, "VQ001") != nil { // from spend_daily_quota
		return ErrOverQuota
	}
	return err
}

// spending is what a write takes from a daily quota.
type spending struct {
	merchantID      uuid.UUID
	sandbox, urgent bool
	parts           int
}

// writeChanges moves the counts, appends to the log, indexes new carrier ids and spends
// the daily quota, all or nothing. Under a claim it does so once, however often it is sent: a
// repeat finds the step already taken, and says so in its second column.
var writeChanges = `
	WITH slice AS (
		UPDATE slices SET version = version + 1, step = step + ($3::uuid IS NOT NULL)::int, ` + eachState("%[1]s = %[1]s + ($5::int[])[%[2]d]") + `
		WHERE batch_id = $1 AND number = $2 AND ($3::uuid IS NULL OR claim = $3 AND step = $4)
		RETURNING version
	), logged AS (
		INSERT INTO slice_log (batch_id, slice, version, changes) SELECT $1, $2, version, $6 FROM slice
	), indexed AS (
		INSERT INTO message_carrier_ids (batch_id, position, carrier_id)
		SELECT $1, unnest($7::int[]), unnest($8::text[]) FROM slice
	)
	SELECT EXISTS (SELECT FROM slice),
		EXISTS (SELECT FROM slices WHERE batch_id = $1 AND number = $2 AND claim = $3 AND step = $4 + 1),
		(SELECT spend_daily_quota($9, $10, $11, $12) FROM slice WHERE $12::bigint > 0)`

// write stores changes, each for another message, and the dead letters that they
// call for; with any of those, db has to be a transaction. It leaves s as it was.
func (s *Slice) write(ctx context.Context, db outbox.DB, g guard, changes []Change, spend spending) error {
	moves := make(pq.Int64Array, len(States))
	var positions pq.Int64Array
	var carrierIDs pq.StringArray
	var letters []jobs.DeadLetter
	for i := range changes {
		index, before, after := changes[i].Index, &s.Statuses[changes[i].Index], &changes[i].Status
		moves[before.State.code()]--
		moves[after.State.code()]++
		for _, id := range after.CarrierIDs[len(before.CarrierIDs):] {
			positions, carrierIDs = append(positions, int64(s.Position(index))), append(carrierIDs, id)
		}
		if after.State == Dead {
			letters = append(letters, jobs.DeadLetter{
				ID: s.MessageID(index), Kind: KindMessage, Subject: s.batchText,
				Cause: jobs.Cause{Reason: after.Reason, Detail: after.Detail}, Attempts: after.Attempts,
			})
		}
	}

	var written, writtenBefore bool
	err := db.QueryRowContext(ctx, writeChanges, s.batchID, s.number, g.claim, g.step, moves, packChanges(changes), positions, carrierIDs,
		spend.merchantID, spend.sandbox, spend.urgent, spend.parts).Scan(&written, &writtenBefore, new(sql.NullInt64))
	switch {
	case err != nil:
		return fmt.Errorf("record message states: %w", quotaError(err))
	case !written && !writtenBefore:
		return ErrClaimLost
	case written && len(letters) > 0:
		return jobs.Bury(ctx, db, letters...)
	}
	return nil
}
