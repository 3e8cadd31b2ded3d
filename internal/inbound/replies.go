package inbound

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/optout"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/sms"
)

// Reply is a message from a person.
type Reply struct {
	ID         uuid.UUID  `json:"id" db:"id"`
	Phone      string     `json:"phone" db:"phone"`
	Text       string     `json:"text" db:"text"`
	Intent     sms.Intent `json:"intent,omitempty" db:"intent" enum:"opt_out,opt_in"`
	Channel    string     `json:"channel" db:"channel"`
	Sender     string     `json:"to,omitempty" db:"sender" doc:"The sender that they wrote to"`
	MerchantID *uuid.UUID `json:"merchant_id" db:"merchant_id" doc:"Null unless exactly one merchant has texted the number from that sender. Only operators see those."`
	MessageID  string     `json:"message_id,omitempty" db:"message_id" doc:"That merchant's last message to the number"`
	ReceivedAt time.Time  `json:"received_at" db:"received_at"`
}

func storable(text string) string {
	const longest = 4 * batch.MaxText
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), longest)], "\x00", ""), "\uFFFD")
}

func takeReply(ctx context.Context, tx *sqlx.Tx, info sms.Info, reply sms.Reply) error {
	texts, err := batch.LastTexts(ctx, tx, reply.From, func(m batch.Message) bool { return reply.IsTo(info.Name, m.Channel, m.From) })
	if err != nil {
		return err
	}
	r := Reply{ID: uuid.Must(uuid.NewV7()), Intent: cmp.Or(reply.Intent, sms.IntentOf(reply.From, reply.Text))}
	if len(texts) == 1 {
		r.MerchantID, r.MessageID = &texts[0].MerchantID, texts[0].ID
	}
	var isNew bool
	err = tx.GetContext(ctx, &isNew, `
		WITH added AS (
			INSERT INTO replies (id, channel, carrier_id, phone, sender, text, intent, merchant_id, message_id)
			VALUES ($1, $2, nullif($3, ''), $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING RETURNING id, merchant_id)
		SELECT count(emit_event(merchant_id, 'reply.received', to_jsonb(id))) > 0 FROM added`,
		r.ID, info.Name, reply.CarrierID, reply.From, storable(reply.To), storable(reply.Text), r.Intent, r.MerchantID, r.MessageID)
	if err != nil || !isNew {
		return err
	}

	sender := sms.SenderKey(info.Name, info.From)
	if !reply.IsTo(info.Name, info.Name, info.From) {
		sender = sms.SenderKey(info.Name, storable(reply.To))
	}
	switch r.Intent {
	case sms.Stop:
		return stop(ctx, tx, reply.From, sender, texts)
	case sms.Start:
		senders := []string{sender}
		for _, text := range texts {
			senders = append(senders, sms.SenderKey(text.Channel, text.From))
		}
		return optout.Lift(ctx, tx, reply.From, senders)
	}
	return nil
}

func stop(ctx context.Context, tx *sqlx.Tx, phone sms.Number, sender string, texts []batch.Texted) error {
	if len(texts) == 0 { // as when the message has been pruned
		return optout.Add(ctx, tx, phone, sender, optout.ByReply, optout.Everybody)
	}
	for _, text := range texts {
		if err := optout.Add(ctx, tx, phone, sms.SenderKey(text.Channel, text.From), optout.ByReply, text.MerchantID); err != nil {
			return err
		}
	}
	return nil
}

const selectReplies = `SELECT id, '+' || phone AS phone, text, intent, channel, sender, merchant_id, message_id, received_at FROM replies WHERE `

// ReplyFilter narrows a list of replies.
type ReplyFilter struct {
	batch.Scope
	// Unassigned keeps only those that no merchant has been given.
	Unassigned bool
	Phone      sms.Number
}

// Replies returns up to limit replies that came before one, newest first.
func Replies(ctx context.Context, db sqlx.QueryerContext, f ReplyFilter, before uuid.UUID, limit int) (replies []Reply, err error) {
	// Each index gets a statement of its own.
	condition := `($1 OR merchant_id = $2) AND (NOT $3 OR merchant_id IS NULL) AND ($4::bigint = 0 OR phone = $4)`
	switch {
	case f.Phone != 0:
		condition += ` AND phone = $4`
	case !f.All:
		condition += ` AND merchant_id = $2`
	}
	err = sqlx.SelectContext(ctx, db, &replies, selectReplies+condition+` AND id < $5 ORDER BY id DESC LIMIT $6`, f.All, f.MerchantID, f.Unassigned, f.Phone, before, limit)
	return replies, err
}

// GetReply returns one reply.
func GetReply(ctx context.Context, db sqlx.QueryerContext, id uuid.UUID) (Reply, error) {
	var found []Reply
	if err := sqlx.SelectContext(ctx, db, &found, selectReplies+`id = $1`, id); err != nil {
		return Reply{}, err
	} else if len(found) == 0 {
		return Reply{}, fault.Missing("reply")
	}
	return found[0], nil
}

// Erase deletes a person's replies in a scope.
func Erase(ctx context.Context, db sqlx.ExecerContext, scope batch.Scope, phone sms.Number) error {
	_, err := db.ExecContext(ctx, `DELETE FROM replies WHERE phone = $3 AND ($1 OR merchant_id = $2)`, scope.All, scope.MerchantID, phone)
	return err
}

// PruneReplies deletes some of those that are older than age, and returns how many.
func PruneReplies(ctx context.Context, db sqlx.ExecerContext, age time.Duration) (int64, error) {
	return postgres.DeleteOld(ctx, db, "replies", "received_at", age)
}
