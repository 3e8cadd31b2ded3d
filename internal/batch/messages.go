package batch

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/sms"
)

// Message is a message as its merchant sees it.
type Message struct {
	ID         string     `json:"id"`
	BatchID    uuid.UUID  `json:"batch_id"`
	Reference  string     `json:"reference,omitempty" doc:"The caller's own, for a single message"`
	Line       int        `json:"line" doc:"The line of the file, or the place in the JSON array, from 1"`
	Phone      string     `json:"phone" doc:"In E.164, or as it was typed when it is not valid"`
	State      State      `json:"state" enum:"pending,sending,sent,delivered,undelivered,failed,dead,unknown,skipped"`
	Reason     string     `json:"reason"`
	Detail     string     `json:"detail"`
	Text       string     `json:"text" doc:"The exact text; masked for verification"`
	Parts      int        `json:"parts"`
	Attempts   int        `json:"attempts"`
	Channel    string     `json:"channel,omitempty"`
	CarrierIDs []string   `json:"carrier_ids,omitempty"`
	RetryAt    *time.Time `json:"retry_at,omitempty"`
	UpdatedAt  time.Time  `json:"updated_at"`
}

// viewer reads messages, keeping the last batch and slice at hand.
type viewer struct {
	db       sqlx.QueryerContext
	scope    Scope
	header   *Header
	composer *Composer
	slice    *Slice
}

func (v *viewer) openBatch(ctx context.Context, id uuid.UUID) (err error) {
	if v.header != nil && v.header.ID == id {
		return nil
	}
	if v.header, err = Load(ctx, v.db, v.scope, id); err != nil {
		return err
	}
	v.slice = nil
	v.composer, err = v.header.Composer()
	return err
}

func (v *viewer) get(ctx context.Context, id MessageID) (_ Message, err error) {
	if err := v.openBatch(ctx, id.Batch); err != nil {
		return Message{}, err
	} else if id.Position >= v.header.Total {
		return Message{}, fault.Missing("message")
	}
	if v.slice == nil || v.slice.number != id.slice() {
		if v.slice, err = loadSlice(ctx, v.db, id.Batch, id.slice(), ""); err != nil {
			return Message{}, err
		}
	}
	return v.view(id.index()), nil
}

func (v *viewer) view(index int) Message {
	recipient, status := v.slice.Recipients[index], v.slice.Statuses[index]
	m := Message{
		ID: v.slice.MessageID(index), BatchID: v.header.ID, Line: recipient.Line, Phone: recipient.Phone.String(),
		State: status.State, Reason: status.Reason, Detail: status.Detail, Attempts: status.Attempts,
		Channel: status.Channel, CarrierIDs: status.CarrierIDs, UpdatedAt: v.header.CreatedAt,
	}
	if v.header.Single {
		m.Reference = recipient.Values[1]
	}
	if recipient.Phone == 0 {
		m.Phone = recipient.Skip.Typed
	}
	if recipient.Skip == nil && v.header.Text != "" {
		text := v.composer.Text(recipient)
		m.Text, m.Parts = v.header.readable(text), sms.CountParts(text)
	}
	if !status.NotBefore.IsZero() {
		m.RetryAt = &status.NotBefore
	}
	if v.slice.updatedAt != nil && !v.slice.updatedAt[index].IsZero() {
		m.UpdatedAt = v.slice.updatedAt[index]
	}
	return m
}

// GetMessages returns the messages with the given ids.
func GetMessages(ctx context.Context, db sqlx.QueryerContext, scope Scope, ids ...MessageID) ([]Message, error) {
	v, messages := viewer{db: db, scope: scope}, make([]Message, len(ids))
	for i, id := range ids {
		var err error
		if messages[i], err = v.get(ctx, id); err != nil {
			return nil, err
		}
	}
	return messages, nil
}

// Messages returns up to limit of a batch's messages, in the list's order,
// starting at from. With a state, it returns only those in it.
func Messages(ctx context.Context, db sqlx.QueryerContext, scope Scope, from MessageID, state State, limit int) ([]Message, error) {
	v := viewer{db: db, scope: scope}
	if err := v.openBatch(ctx, from.Batch); err != nil {
		return nil, err
	}
	count := "size"
	if state != "" {
		if state.code() < 0 {
			return nil, fault.Invalid.New("invalid_request", "unknown state %q", state)
		}
		count = string(States[state.code()])
	}
	var messages []Message
	for next := from.slice(); len(messages) < limit; {
		var numbers []int
		err := sqlx.SelectContext(ctx, db, &numbers,
			`SELECT number FROM slices WHERE batch_id = $1 AND number >= $2 AND `+count+` > 0 ORDER BY number LIMIT 1`, from.Batch, next)
		if err != nil || len(numbers) == 0 {
			return messages, err
		}
		if v.slice, err = loadSlice(ctx, db, from.Batch, numbers[0], ""); err != nil {
			return nil, err
		}
		for index, status := range v.slice.Statuses {
			if len(messages) < limit && v.slice.Position(index) >= from.Position && (state == "" || status.State == state) {
				messages = append(messages, v.view(index))
			}
		}
		next = numbers[0] + 1
	}
	return messages, nil
}

// FindByPhone returns up to limit messages to a number that came before the given one, newest first.
func FindByPhone(ctx context.Context, db sqlx.QueryerContext, scope Scope, phone sms.Number, before MessageID, limit int) ([]Message, error) {
	return find(ctx, db, scope, `message_phones WHERE phone = $3`, int64(phone), before, limit)
}

// FindByCarrierID is like [FindByPhone], for the id that a carrier gave.
func FindByCarrierID(ctx context.Context, db sqlx.QueryerContext, scope Scope, id string, before MessageID, limit int) ([]Message, error) {
	return find(ctx, db, scope, `message_carrier_ids WHERE carrier_id = $3`, id, before, limit)
}

func find[Key int64 | string](ctx context.Context, db sqlx.QueryerContext, scope Scope, index string, key Key, before MessageID, limit int) ([]Message, error) {
	var ids []MessageID
	err := sqlx.SelectContext(ctx, db, &ids, `
		SELECT DISTINCT batch_id AS batch, position FROM `+index+` AND (batch_id, position) < ($4, $5::bigint)
			AND EXISTS (SELECT FROM batches WHERE id = batch_id AND `+inScope+`)
		ORDER BY batch_id DESC, position DESC LIMIT $6`, scope.All, scope.MerchantID, key, before.Batch, before.Position, limit)
	if err != nil {
		return nil, err
	}
	return GetMessages(ctx, db, scope, ids...)
}
