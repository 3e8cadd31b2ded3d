package batch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"golang.org/x/sync/errgroup"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/sms"
)

const (
	// MaxRows is the most rows in one list.
	MaxRows = 5_000_000

	// A load starts small, so that the database begins early, and grows, because
	// a longer sorted run touches each page of the phone index fewer times.
	firstLoadSlices = 4
	mostLoadSlices  = 128
	mostLoadBytes   = 8 << 20
)

// ErrTooManyRows refuses a list that is longer than [MaxRows].
var ErrTooManyRows = fault.TooLarge.New("too_many_rows", "the list has more than %d rows: split it", MaxRows)

// intake judges a list's rows and packs them into slices.
type intake struct {
	header   *Header
	numbers  *sms.Parser
	banned   func(sms.Number) bool
	composer *Composer
	seen     seenSet
	text     []byte

	total, openSlices int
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

func newIntake(header *Header, request Request, composer *Composer) *intake {
	return &intake{header: header, numbers: request.Numbers, banned: request.Banned, composer: composer, seen: newSeenSet()}
}

// store reads the next load while the database takes the last.
func (in *intake) store(ctx context.Context, tx *sqlx.Tx, rows list.Rows) error {
	loads := make(chan load)
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(loads)
		return in.read(rows, func(l load) error {
			slices.SortFunc(l.phones, func(a, b phoneEntry) int { return cmp.Compare(a.phone, b.phone) })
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
			if err := in.write(ctx, tx, l); err != nil {
				return fmt.Errorf("store recipients: %w", err)
			}
		}
		return nil
	})
	return group.Wait()
}

func (in *intake) read(rows list.Rows, emit func(load) error) error {
	var current load
	var slice *packedSlice
	loadSlices := firstLoadSlices
	for row, err := range rows {
		if err != nil {
			return err
		} else if in.total == MaxRows {
			return ErrTooManyRows
		}
		if in.total%sliceSize == 0 {
			if len(current.slices) == loadSlices || current.bytes > mostLoadBytes {
				if err := emit(current); err != nil {
					return err
				}
				current, loadSlices = load{}, min(2*loadSlices, mostLoadSlices)
			}
			slice = &packedSlice{number: in.total / sliceSize, recipients: newPacker(1 << 10)}
			current.slices = append(current.slices, slice)
		}

		recipient, before := in.judge(row), len(slice.recipients.data)
		slice.recipients.recipient(recipient)
		current.bytes += len(slice.recipients.data) - before
		if recipient.Phone != 0 {
			current.phones = append(current.phones, phoneEntry{recipient.Phone, in.total})
		}
		if recipient.Skip != nil {
			slice.skipped++
		} else if slice.size == slice.skipped {
			in.openSlices++
		}
		slice.size++
		in.total++
	}
	return emit(current)
}

func (in *intake) judge(row list.Row) Recipient {
	phone, err := in.numbers.Parse(row.Phone)
	r := Recipient{Line: row.Line, Phone: phone, Values: row.Values}
	skip := func(reason, detail string) Recipient {
		r.Values, r.Skip = nil, &Skip{Reason: reason, Detail: detail}
		if phone == 0 {
			const shown = 60
			r.Skip.Typed = strings.ToValidUTF8(row.Phone[:min(len(row.Phone), shown)], "")
		}
		return r
	}

	switch {
	case row.Problem != "":
		return skip(ReasonMalformedRow, row.Problem)
	case err != nil:
		return skip(ReasonInvalidNumber, err.Error())
	case in.banned(phone):
		return skip(ReasonBanned, BannedPhone)
	}
	length := 0
	for i, value := range row.Values {
		if strings.TrimSpace(value) == "" {
			return skip(ReasonMissingVariable, "no value for {{"+in.header.Variables[i]+"}}")
		}
		length += len(value)
	}
	if length > 4*MaxText { // too long in any text, and not worth composing
		return skip(ReasonTooLong, TooLongDetail)
	}
	in.text = in.composer.appendText(in.text[:0], r)
	if in.header.Brief == "" && len(in.text) > MaxText && TooLong(string(in.text)) {
		return skip(ReasonTooLong, TooLongDetail)
	}

	if in.header.Category == Marketing {
		if !in.seen.add(phone, nil) {
			return skip(ReasonDuplicate, "an earlier row has the same number")
		}
	} else if !in.seen.add(phone, in.text) {
		return skip(ReasonDuplicate, "an earlier row has the same number and text")
	}
	return r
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
