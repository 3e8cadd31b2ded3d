package batch

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/sms"
)

// ReasonNotDelivered is that of a receipt which says so.
const ReasonNotDelivered = "not_delivered"

// Fit is how a receipt has matched.
type Fit uint8

// Early is for a receipt whose message has yet to get its answer.
const (
	Unmatched Fit = iota
	Early
	Matched
)

// Report is a receipt on its way to its message.
type Report struct {
	sms.Receipt
	Channel string
	// Overdue lets its number stand in for an id that nobody has recorded.
	Overdue bool

	// [Settle] sets these.
	Fit     Fit
	Message MessageID

	candidates []MessageID
}

// Settle moves messages forward by their receipts, and never back. It is safe to repeat.
func Settle(ctx context.Context, db *sqlx.DB, reports []*Report) error {
	if err := findByID(ctx, db, reports); err != nil {
		return err
	}
	if err := tryCandidates(ctx, db, reports); err != nil {
		return err
	}
	for _, r := range reports { // one at a time, since each may change what fits the next
		if r.Fit != Unmatched || !r.Overdue || r.To == 0 {
			continue
		}
		if err := r.findInDoubt(ctx, db); err != nil {
			return err
		} else if err := tryCandidates(ctx, db, []*Report{r}); err != nil {
			return err
		}
	}
	return nil
}

func findByID(ctx context.Context, db *sqlx.DB, reports []*Report) error {
	var asked pq.StringArray
	for _, r := range reports {
		if id, err := ParseMessageID(r.MessageID); err == nil {
			r.candidates = []MessageID{id}
		} else {
			asked = append(asked, r.CarrierIDs...)
		}
	}
	if asked == nil {
		return nil
	}
	var rows []struct {
		MessageID
		CarrierID string `db:"carrier_id"`
	}
	// Carriers use ids again, so the newest comes first.
	err := db.SelectContext(ctx, &rows, `
		SELECT carrier_id, batch_id AS batch, position FROM message_carrier_ids WHERE carrier_id = ANY($1) ORDER BY batch_id DESC`, asked)
	byID := make(map[string][]MessageID, len(rows))
	for _, row := range rows {
		byID[row.CarrierID] = append(byID[row.CarrierID], row.MessageID)
	}
	for _, r := range reports {
		if r.candidates == nil {
			for _, id := range r.CarrierIDs {
				r.candidates = append(r.candidates, byID[id]...)
			}
		}
	}
	return err
}

// findInDoubt makes a number's unknown message the candidate, if it is the only one that the receipt can be for.
func (r *Report) findInDoubt(ctx context.Context, db *sqlx.DB) error {
	const recent, longestDelivery = 20, 72 * time.Hour
	messages, err := FindByPhone(ctx, db, Everything, r.To, MessageID{Batch: uuid.Max}, recent)
	var inDoubt []MessageID
	for _, m := range messages {
		switch {
		case m.Channel != r.Channel || time.Since(*m.TriedAt) > longestDelivery:
		case m.State == Sending || r.placeIn(m.CarrierIDs) >= 0:
			r.Fit = Early
			return nil
		case m.State == Unknown && len(m.CarrierIDs) < m.Parts:
			id, _ := ParseMessageID(m.ID)
			inDoubt = append(inDoubt, id)
		}
	}
	if len(inDoubt) == 1 {
		r.candidates = inDoubt
	}
	return err
}

func (r *Report) placeIn(carrierIDs []string) int {
	return slices.IndexFunc(carrierIDs, func(id string) bool { return slices.Contains(r.CarrierIDs, id) })
}

// tryCandidates takes a slice at a time, each in its own transaction, so that no worker waits long.
func tryCandidates(ctx context.Context, db *sqlx.DB, reports []*Report) error {
	for {
		bySlice := map[MessageID][]*Report{}
		for _, r := range reports {
			if r.Fit == Unmatched && len(r.candidates) > 0 {
				r.Message, r.candidates = r.candidates[0], r.candidates[1:]
				first := MessageID{r.Message.Batch, r.Message.slice() * sliceSize}
				bySlice[first] = append(bySlice[first], r)
			}
		}
		if len(bySlice) == 0 {
			return nil
		}
		for _, first := range slices.SortedFunc(maps.Keys(bySlice), func(a, b MessageID) int { return cmp.Compare(a.Position, b.Position) }) {
			err := postgres.InTx(ctx, db, func(tx *sqlx.Tx) error {
				_, err := amend(ctx, tx, first.Batch, first.slice(), func(s *Slice) []Change { return s.settle(bySlice[first]) })
				return err
			})
			if err != nil && !fault.IsMissing(err) {
				return err
			}
		}
	}
}

func (s *Slice) settle(reports []*Report) (changes []Change) {
	places := map[int]int{}
	for _, r := range reports {
		index := r.Message.index()
		if index >= len(s.Statuses) {
			continue
		}
		status := s.Statuses[index]
		place, changedBefore := places[index]
		if changedBefore {
			status = changes[place].Status
		}
		if r.Fit = r.fit(s.Recipients[index].Phone, &status); r.Fit != Matched || !r.advance(&status) {
			continue
		}
		if changedBefore {
			changes[place].Status = status
		} else {
			places[index], changes = len(changes), append(changes, Change{index, status})
		}
	}
	return changes
}

func (r *Report) fit(phone sms.Number, status *Status) Fit {
	const lastDigits = 10_000_000 // a carrier may write the rest in its own way
	switch {
	case status.Channel != r.Channel, r.To != 0 && phone != 0 && r.To%lastDigits != phone%lastDigits:
		return Unmatched
	case status.State == Sending, status.State == Pending:
		return Early
	}
	return Matched
}

// advance reports whether the receipt has changed the status.
func (r *Report) advance(status *Status) (changed bool) {
	if status.State == Unknown {
		if r.placeIn(status.CarrierIDs) < 0 && len(r.CarrierIDs) > 0 && len(status.CarrierIDs) < sms.MaxParts {
			status.CarrierIDs, changed = slices.Concat(status.CarrierIDs, r.CarrierIDs[:1]), true
		}
		if !r.OnePart || len(status.CarrierIDs) >= status.Parts {
			status.Taken = 0
			*status, changed = status.To(Sent, "", ""), true
		}
	}
	if status.State != Sent && status.State != Unknown || r.Delivery == sms.EnRoute {
		return changed
	}
	if r.Delivery == sms.Undelivered {
		status.Taken = 0
		if *status = status.To(Undelivered, ReasonNotDelivered, r.Detail); r.OptedOut {
			status.Reason = ReasonOptedOut
		}
		return true
	}
	if place := r.placeIn(status.CarrierIDs); r.OnePart && place >= 0 && !status.Receipted.Has(place) {
		status.Receipted, changed = status.Receipted.With(place), true
	}
	if status.State == Sent && (!r.OnePart || status.Receipted.Len() == len(status.CarrierIDs)) {
		*status, changed = status.To(Delivered, "", ""), true
	}
	return changed
}
