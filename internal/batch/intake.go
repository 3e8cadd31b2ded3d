package batch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"
	"golang.org/x/sync/errgroup"

	"github.com/volley/volley/sms"
)

const (
	// A load starts small, so that the database begins early, and grows, because
	// a longer sorted run touches each page of the phone index fewer times.
	firstLoadSlices = 4
	mostLoadSlices  = 128
	mostLoadBytes   = 8 << 20
)

// intake packs a list's rows into slices, and stores them.
type intake struct {
	*judge
	openSlices int
}

type packedSlice struct {
	number, size, skipped int
	recipients            packer
}

type phoneEntry struct {
	phone    sms.Number
	position int
}

// load is what goes to the database in one step.
type load struct {
	slices []*packedSlice
	phones []phoneEntry
	bytes  int
}

func (in *intake) store(ctx context.Context, tx *sqlx.Tx) error {
	write := func(l load) error {
		if err := in.write(ctx, tx, l); err != nil {
			return fmt.Errorf("store recipients: %w", err)
		}
		return nil
	}
	if in.request.ListInTx {
		return in.read(write)
	}
	// The next load is read while the database takes the last.
	loads := make(chan load)
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(loads)
		return in.read(func(l load) error {
			select {
			case loads <- l:
				return nil
			case <-reading.Done():
				return reading.Err()
			}
		})
	})
	group.Go(func() error {
		for l := range loads {
			if err := write(l); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func (in *intake) read(emit func(load) error) error {
	var current load
	var slice *packedSlice
	flush := func() error {
		slices.SortFunc(current.phones, func(a, b phoneEntry) int { return cmp.Compare(a.phone, b.phone) })
		return emit(current)
	}
	loadSlices := firstLoadSlices
	for row, err := range in.rows {
		if err != nil {
			return err
		}
		position := in.header.Total - 1
		if position%sliceSize == 0 {
			if len(current.slices) == loadSlices || current.bytes > mostLoadBytes {
				if err := flush(); err != nil {
					return err
				}
				current, loadSlices = load{}, min(2*loadSlices, mostLoadSlices)
			}
			slice = &packedSlice{number: position / sliceSize, recipients: newPacker(1 << 10)}
			current.slices = append(current.slices, slice)
		}

		before := len(slice.recipients.data)
		slice.recipients.recipient(row.Recipient)
		current.bytes += len(slice.recipients.data) - before
		if row.Phone != 0 {
			current.phones = append(current.phones, phoneEntry{row.Phone, position})
		}
		if row.Skip != nil {
			slice.skipped++
		} else if slice.size == slice.skipped {
			in.openSlices++
		}
		slice.size++
	}
	return flush()
}

func (in *intake) write(ctx context.Context, tx *sqlx.Tx, l load) error {
	// Due from the start: a batch's first turn waits for send_at itself.
	id, due := in.header.ID.String(), time.Unix(0, 0).UTC()
	err := copyRows(ctx, tx, `slices (batch_id, number, size, pending, skipped, due_at, recipients)`, l.slices, func(s *packedSlice, row []any) []any {
		dueAt := &due
		if s.skipped == s.size {
			dueAt = nil
		}
		return append(row, id, s.number, s.size, s.size-s.skipped, s.skipped, dueAt, s.recipients.data)
	})
	if err != nil {
		return err
	}
	var boxedID any = id
	return copyRows(ctx, tx, `message_phones (phone, batch_id, position)`, l.phones, func(entry phoneEntry, row []any) []any {
		return append(row, int64(entry.phone), boxedID, int64(entry.position))
	})
}

func copyRows[T any](ctx context.Context, tx *sqlx.Tx, table string, items []T, appendRow func(T, []any) []any) error {
	if len(items) == 0 {
		return nil
	}
	statement, err := tx.PrepareContext(ctx, `COPY `+table+` FROM STDIN`)
	if err != nil {
		return err
	}
	defer statement.Close()
	var row []any
	for _, item := range items {
		row = appendRow(item, row[:0])
		if _, err := statement.ExecContext(ctx, row...); err != nil {
			return err
		}
	}
	_, err = statement.ExecContext(ctx)
	return err
}
