package batch

import (
	"context"
	"iter"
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
	Phone      string     `json:"phone" doc:"In E.164, or as it was typed when it is not valid; empty after an erasure"`
	State      State      `json:"state" enum:"pending,sending,sent,delivered,undelivered,failed,dead,unknown,skipped"`
	Reason     string     `json:"reason"`
	Detail     string     `json:"detail"`
	Text       string     `json:"text" doc:"The exact text; masked for verification"`
	Source     string     `json:"source,omitempty" enum:"primary,backup,template" doc:"Where a text that was written for this recipient is from"`
	Parts      int        `json:"parts"`
	Attempts   int        `json:"attempts"`
	Channel    string     `json:"channel,omitempty"`
	From       string     `json:"from,omitempty" doc:"The sender that it went under"`
	CarrierIDs []string   `json:"carrier_ids,omitempty"`
	Cost       float64    `json:"cost" doc:"Of the parts that the carrier is known to have taken"`
	TriedAt    *time.Time `json:"tried_at,omitempty" doc:"When it was last handed to a channel"`
	CouponCode string     `json:"coupon_code,omitempty" doc:"Its own, from its first hand-over until it is certain never to go"`
	ResentIn   string     `json:"resent_in,omitempty" doc:"The batch that sends it again"`
	RetryAt    *time.Time `json:"retry_at,omitempty"`
	UpdatedAt  time.Time  `json:"updated_at"`
	// Values are in the order of [Header.Variables]. A verification message has none.
	Values []string `json:"-"`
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
		ID: v.slice.MessageID(index), BatchID: v.header.ID, Line: recipient.Line, Phone: recipient.Number(),
		State: status.State, Reason: status.Reason, Detail: status.Detail, Attempts: status.Attempts,
		Channel: status.Channel, From: status.From, CarrierIDs: status.CarrierIDs, Cost: status.Price.Times(status.billed()),
		Parts: status.Parts, ResentIn: status.ResentIn, UpdatedAt: v.header.CreatedAt,
	}
	if v.header.Category != Verification {
		m.Values = recipient.Values
	}
	if own := v.header.ownCopy(recipient); len(own) > 0 {
		m.Source = own[ownSource]
	}
	if status.Code != 0 {
		m.CouponCode = status.Code.String()
	}
	if status.At != 0 {
		m.TriedAt = new(time.Unix(status.At, 0).UTC())
	}
	if v.header.Single && recipient.Phone != 0 {
		m.Reference = recipient.Values[singleReference]
	}
	if recipient.Skip == nil && recipient.Phone != 0 && v.header.HasText(recipient) {
		text := v.composer.Text(recipient, status.Code)
		m.Text, m.Parts = v.header.Category.Readable(text), sms.CountParts(recipient.Phone, text)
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

// Messages yields a batch's messages in the list's order, from a position on. With a
// state, it yields only those in it.
func (h *Header) Messages(ctx context.Context, db sqlx.QueryerContext, from int, state State) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if err := h.eachMessage(ctx, db, from, state, func(m Message) bool { return yield(m, nil) }); err != nil {
			yield(Message{}, err)
		}
	}
}

func (h *Header) eachMessage(ctx context.Context, db sqlx.QueryerContext, from int, state State, yield func(Message) bool) (err error) {
	count, v := "size", viewer{header: h}
	if state != "" {
		if state.code() < 0 {
			return fault.Invalid.New("invalid_request", "unknown state %q", state)
		}
		count = string(States[state.code()])
	}
	if v.composer, err = h.Composer(); err != nil {
		return err
	}
	numbers, err := slicesWith(ctx, db, h.ID, count, from/sliceSize)
	if err != nil {
		return err
	}
	for _, number := range numbers {
		if v.slice, err = loadSlice(ctx, db, h.ID, number, ""); err != nil {
			return err
		}
		for index := range v.slice.Statuses {
			if v.slice.Position(index) >= from && (state == "" || v.slice.Statuses[index].State == state) && !yield(v.view(index)) {
				return nil
			}
		}
	}
	return nil
}

// Messages returns up to limit of those that [Header.Messages] yields.
func Messages(ctx context.Context, db sqlx.QueryerContext, scope Scope, from MessageID, state State, limit int) (messages []Message, err error) {
	h, err := Load(ctx, db, scope, from.Batch)
	if err != nil {
		return nil, err
	}
	err = h.eachMessage(ctx, db, from.Position, state, func(m Message) bool {
		messages = append(messages, m)
		return len(messages) < limit
	})
	return messages, err
}

const phoneIndex = `message_phones WHERE phone = $3`

// FindByPhone returns up to limit messages to a number that came before the given one, newest first.
func FindByPhone(ctx context.Context, db sqlx.QueryerContext, scope Scope, phone sms.Number, before MessageID, limit int) ([]Message, error) {
	return find(ctx, db, scope, phoneIndex, int64(phone), before, limit)
}

// FindByCarrierID is like [FindByPhone], for the id that a carrier gave.
func FindByCarrierID(ctx context.Context, db sqlx.QueryerContext, scope Scope, id string, before MessageID, limit int) ([]Message, error) {
	return find(ctx, db, scope, `message_carrier_ids WHERE carrier_id = $3`, id, before, limit)
}

func find[Key int64 | string](ctx context.Context, db sqlx.QueryerContext, scope Scope, index string, key Key, before MessageID, limit int) ([]Message, error) {
	ids, err := findIDs(ctx, db, scope, index, key, before, limit)
	if err != nil {
		return nil, err
	}
	return GetMessages(ctx, db, scope, ids...)
}

// findIDs asks for each batch by its key: as a join, the planner may walk all of a merchant's batches.
func findIDs[Key int64 | string](ctx context.Context, db sqlx.QueryerContext, scope Scope, index string, key Key, before MessageID, limit int) (ids []MessageID, err error) {
	err = sqlx.SelectContext(ctx, db, &ids, `
		SELECT DISTINCT batch_id AS batch, position FROM `+index+` AND (batch_id, position) < ($4, $5::bigint)
			AND (SELECT `+inScope+` FROM batches WHERE id = batch_id)
		ORDER BY batch_id DESC, position DESC LIMIT $6`, scope.All, scope.MerchantID, key, before.Batch, before.Position, limit)
	return ids, err
}
