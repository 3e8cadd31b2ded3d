package batch

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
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
	row, err := loadSliceRow(ctx, db, batchID, number, locking)
	if err != nil {
		return nil, err
	}
	return row.open(ctx, db, batchID)
}

func loadSliceRow(ctx context.Context, db sqlx.QueryerContext, batchID uuid.UUID, number int, locking string) (row sliceRow, err error) {
	err = sqlx.GetContext(ctx, db, &row, `SELECT `+sliceColumns+` FROM slices WHERE batch_id = $1 AND number = $2`+locking, batchID, number)
	if errors.Is(err, sql.ErrNoRows) { // pruned since its header was read
		return row, fault.Missing("batch")
	} else if err != nil {
		return row, fmt.Errorf("read slice %d of batch %s: %w", number, batchID, err)
	}
	return row, nil
}

func (row sliceRow) open(ctx context.Context, db sqlx.QueryerContext, batchID uuid.UUID) (*Slice, error) {
	s, err := row.unpack(batchID)
	if err != nil || row.Version == 0 {
		return s, err
	}
	return s, s.readLog(ctx, db, func(int, int, Status) {})
}

// unpack returns the slice as it was before its log.
func (row sliceRow) unpack(batchID uuid.UUID) (*Slice, error) {
	recipients, err := unpackRecipients(row.Recipients, row.Size)
	if err != nil {
		return nil, err
	}
	s := &Slice{Recipients: recipients, Statuses: make([]Status, row.Size), batchID: batchID, batchText: batchID.String(), number: row.Number}
	for i, recipient := range recipients {
		if s.Statuses[i].State, s.Statuses[i].Code = Pending, recipient.Code; recipient.Skip != nil {
			s.Statuses[i] = Status{State: Skipped, Reason: recipient.Skip.Reason, Detail: recipient.Skip.Detail}
		}
	}
	return s, nil
}

// readLog applies each change, and then shows it to applied, with its version and the status before it.
func (s *Slice) readLog(ctx context.Context, db sqlx.QueryerContext, applied func(version, index int, before Status)) error {
	rows, err := db.QueryContext(ctx,
		`SELECT version, written_at, changes FROM slice_log WHERE batch_id = $1 AND slice = $2 ORDER BY version`, s.batchID, s.number)
	if err != nil {
		return err
	}
	defer rows.Close()
	s.updatedAt = make([]time.Time, len(s.Statuses))
	for rows.Next() {
		var version int
		var writtenAt time.Time
		var changes []byte
		if err := rows.Scan(&version, &writtenAt, &changes); err != nil {
			return err
		}
		err := unpackChanges(changes, len(s.Statuses), func(change Change) {
			before := s.Statuses[change.Index]
			s.Statuses[change.Index], s.updatedAt[change.Index] = change.Status, writtenAt
			applied(version, change.Index, before)
		})
		if err != nil {
			return err
		}
	}
	return rows.Err()
}

// slicesWith returns the numbers of a batch's slices, from one on, for which a sum of counts is above 0.
func slicesWith(ctx context.Context, db sqlx.QueryerContext, batchID uuid.UUID, counts string, from int) (numbers []int, err error) {
	err = sqlx.SelectContext(ctx, db, &numbers,
		`SELECT number FROM slices WHERE batch_id = $1 AND number >= $2 AND `+counts+` > 0 ORDER BY number`, batchID, from)
	return numbers, err
}
