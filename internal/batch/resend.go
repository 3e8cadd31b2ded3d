package batch

import (
	"cmp"
	"context"
	"slices"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/jobs"
)

// ErrBusy means that a worker has yet to let go of a batch that was stopped.
var ErrBusy = fault.Conflict.New("batch_busy", "a worker still waits for the carrier's answers for this batch; try again in a moment")

// Unreached selects those of a batch's rows whose message did not arrive.
type Unreached struct {
	*Header
	// IncludeUnknown adds those who may have it, whole or in part.
	IncludeUnknown bool

	locking string
	// found are the slices that have any.
	found []int
}

// stopped reports whether the batch's pending messages are nobody's to send.
func (u *Unreached) stopped() bool { return u.State == Paused || u.State == Cancelled }

func (u *Unreached) has(r *Recipient, s *Status) bool {
	if r.Skip != nil || r.Phone == 0 || s.ResentIn != "" || s.Taken != 0 && !u.IncludeUnknown {
		return false
	}
	switch s.State {
	case Failed, Dead, Undelivered, Skipped:
		return s.Reason != ReasonOptedOut
	case Unknown:
		return u.IncludeUnknown
	default:
		return s.State == Pending && u.stopped()
	}
}

// Fill makes request the batch that sends to these rows. What it leaves open is as in the original.
func (u *Unreached) Fill(ctx context.Context, db sqlx.QueryerContext, request Request) (Request, error) {
	if request.Text == "" {
		if request.Text = u.Text; u.Text == "" || u.Unapproved {
			request.Text, request.Brief, request.Writing = "", u.Brief, u.Writing
		}
	}
	if request.ExpiresAt == nil && u.Expired() {
		return request, fault.Invalid.New("invalid_time", "the batch has expired: give a new expires_at, if its text still holds")
	}
	if request.SendAt == nil && u.Delay() > 0 {
		request.SendAt = u.SendAt
	}
	if u.OnSandbox() { // a rehearsal never turns into the real thing
		request.Sandbox = u.Sandbox
	}
	request.Category, request.ExpiresAt, request.Test = u.Category, cmp.Or(request.ExpiresAt, u.ExpiresAt), u.Test
	request.CouponID, request.resendOf, request.ListInTx = u.CouponID, &u.ID, true
	request.List = func(variables []string) list.Rows {
		return list.Yielding(func(yield func(list.Row) bool) error { return u.read(ctx, db, variables, yield) })
	}
	return request, nil
}

func (u *Unreached) read(ctx context.Context, db sqlx.QueryerContext, variables []string, yield func(list.Row) bool) error {
	slots, err := u.slotsOf(variables)
	if err != nil {
		return err
	}
	values := make([]string, len(variables))
	numbers, err := slicesWith(ctx, db, u.ID, `size - sent - delivered`, 0)
	if err != nil {
		return err
	}
	for _, number := range numbers {
		s, err := loadSlice(ctx, db, u.ID, number, u.locking)
		if err != nil {
			return err
		}
		for index, r := range s.Recipients {
			if !u.has(&r, &s.Statuses[index]) {
				continue
			}
			for i, slot := range slots {
				values[i] = r.Values[slot]
			}
			row := list.Row{Line: r.Line, Phone: r.Phone.String(), Values: values, Code: r.Code}
			if status := &s.Statuses[index]; status.State == Unknown || status.State == Undelivered || status.Taken != 0 {
				row.Code = status.Code
			}
			if u.found = append(u.found, number); !yield(row) {
				return nil
			}
		}
		u.found = slices.Compact(u.found)
	}
	if len(u.found) == 0 && u.IncludeUnknown {
		return fault.Invalid.New("nothing_to_resend", "no row is left to send again")
	} else if len(u.found) == 0 {
		return fault.Invalid.New("nothing_to_resend", "no row is left to send again; those that may have arrived need include_unknown (--include-unknown)")
	}
	return nil
}

// Resend makes a new batch of the rows, and closes them in the original, which has to be locked.
// Their slices stay locked in between, so both steps see the same rows.
func (u *Unreached) Resend(ctx context.Context, tx *sqlx.Tx, caller Scope, request Request) (Batch, error) {
	u.locking = " FOR UPDATE"
	request, err := u.Fill(ctx, tx, request)
	if err := cmp.Or(err, u.refuseOperatorsPause(caller)); err != nil {
		return Batch{}, err
	}
	if err := u.lockPending(ctx, tx); err != nil {
		return Batch{}, err
	}
	b, err := Create(ctx, tx, request)
	if err != nil {
		return Batch{}, err
	}
	for _, number := range u.found {
		if err := u.close(ctx, tx, number, b.ID.String()); err != nil {
			return Batch{}, err
		}
	}
	if _, err := tx.ExecContext(ctx, `
		UPDATE slices SET due_at = NULL WHERE batch_id = $1 AND due_at IS NOT NULL AND claim IS NULL AND pending = 0`, u.ID); err != nil {
		return Batch{}, err
	}
	_, err = u.finish(ctx, tx)
	return b, err
}

// lockPending keeps workers off the slices whose pending messages are about to be taken.
func (u *Unreached) lockPending(ctx context.Context, tx *sqlx.Tx) error {
	if !u.stopped() {
		return nil
	}
	var held []bool
	err := tx.SelectContext(ctx, &held, `SELECT claim IS NOT NULL FROM slices WHERE batch_id = $1 AND due_at IS NOT NULL ORDER BY number FOR UPDATE`, u.ID)
	if slices.Contains(held, true) {
		return ErrBusy
	}
	return err
}

func (u *Unreached) close(ctx context.Context, tx *sqlx.Tx, number int, resentIn string) error {
	var letters []string
	_, err := amend(ctx, tx, u.ID, number, func(s *Slice) (changes []Change) {
		for index, status := range s.Statuses {
			if !u.has(&s.Recipients[index], &status) {
				continue
			}
			switch status.ResentIn = resentIn; status.State {
			case Pending:
				status = status.Withheld(ReasonResent, "")
			case Dead:
				status, letters = status.To(Failed, ReasonResent, status.Detail), append(letters, s.MessageID(index))
			default:
			}
			changes = append(changes, Change{Index: index, Status: status})
		}
		return changes
	})
	if err != nil {
		return err
	}
	return jobs.Forget(ctx, tx, letters...)
}
