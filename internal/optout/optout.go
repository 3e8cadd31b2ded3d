// Package optout keeps who wants no more: no marketing from a merchant or a sender, or, by
// a carrier's word, nothing at all from a sender.
package optout

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/sms"
)

// Source is who has said so.
type Source string

// The sources.
const (
	ByMerchant Source = "merchant"
	ByReply    Source = "reply"
	ByCarrier  Source = "carrier"
)

// Everybody stands for every merchant that uses a sender.
var Everybody = uuid.Nil

// Skip is why a message to such a number does not go.
var Skip = batch.Skip{Reason: batch.ReasonOptedOut, Detail: "the number has opted out"}

// OptOut is one number's, for one merchant.
type OptOut struct {
	Phone     string    `json:"phone" db:"phone"`
	Source    Source    `json:"source" db:"source" enum:"merchant,reply,carrier"`
	CreatedAt time.Time `json:"created_at" db:"created_at"`
}

// selectOptOuts shows a number's own word before the merchant's.
const selectOptOuts = `
	SELECT DISTINCT ON (opt_outs.phone) '+' || phone AS phone, source, created_at FROM opt_outs
	WHERE merchant_id = $1 AND phone >= $2 ORDER BY opt_outs.phone, source = 'merchant', created_at LIMIT $3`

// List returns up to limit of a merchant's opt-outs whose numbers come after one.
func List(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, after sms.Number, limit int) (all []OptOut, err error) {
	err = sqlx.SelectContext(ctx, db, &all, selectOptOuts, merchantID, after+1, limit)
	return all, err
}

// Get returns a number's opt-out.
func Get(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, phone sms.Number) (OptOut, error) {
	first, err := List(ctx, db, merchantID, phone-1, 1)
	if err != nil {
		return OptOut{}, err
	} else if len(first) == 0 || first[0].Phone != phone.String() {
		return OptOut{}, fault.Missing("opt-out")
	}
	return first[0], nil
}

// Enter records opt-outs that a merchant knows of, and returns how many are new.
func Enter(ctx context.Context, tx *sqlx.Tx, merchantID uuid.UUID, phones ...sms.Number) (added int, err error) {
	err = tx.GetContext(ctx, &added, `
		WITH added AS (
			INSERT INTO opt_outs (phone, merchant_id, sender, source) SELECT unnest($2::bigint[]), $1, '', 'merchant' ORDER BY 1
			ON CONFLICT DO NOTHING RETURNING 1)
		SELECT count(*) FROM added`, merchantID, postgres.Int64s(phones))
	if err != nil {
		return 0, err
	}
	return added, batch.Reconsider(ctx, tx, phones...)
}

// Remove undoes an opt-out that the merchant has entered. Only the person undoes their own.
func Remove(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, phone sms.Number) (OptOut, error) {
	o, err := Get(ctx, db, merchantID, phone)
	if err != nil {
		return o, err
	} else if o.Source != ByMerchant {
		return o, fault.Conflict.New("opted_out", "this person opted out themselves, and can undo that by replying START")
	}
	err = sqlx.SelectContext(ctx, db, new([]int), `DELETE FROM opt_outs WHERE phone = $1 AND merchant_id = $2 AND source = 'merchant' RETURNING 1`, phone, merchantID)
	return o, err
}

const announce = `jsonb_build_object('phone', '+' || phone, 'source', source)`

// Add records that a person has told a sender to stop, for some merchants or for [Everybody].
func Add(ctx context.Context, tx *sqlx.Tx, phone sms.Number, sender string, source Source, merchantIDs ...uuid.UUID) error {
	_, err := tx.ExecContext(ctx, `
		WITH added AS (
			INSERT INTO opt_outs (phone, merchant_id, sender, source) SELECT $1, unnest($2::uuid[]), $3, $4 ON CONFLICT DO NOTHING
			RETURNING phone, merchant_id, source)
		SELECT emit_event(merchant_id, 'opt_out.added', `+announce+`) FROM added`, phone, pq.Array(merchantIDs), sender, source)
	if err != nil {
		return err
	}
	return batch.Reconsider(ctx, tx, phone)
}

// Block records a carrier's word that it carries nothing more from a sender to a number.
func Block(ctx context.Context, db *sqlx.DB, phone sms.Number, sender string, merchantID uuid.UUID) error {
	return postgres.InTx(ctx, db, func(tx *sqlx.Tx) error { return Add(ctx, tx, phone, sender, ByCarrier, Everybody, merchantID) })
}

// Lift undoes all that a person has told some senders.
func Lift(ctx context.Context, tx *sqlx.Tx, phone sms.Number, senders []string) error {
	_, err := tx.ExecContext(ctx, `
		WITH lifted AS (DELETE FROM opt_outs WHERE phone = $1 AND sender = ANY($2) RETURNING phone, merchant_id, source)
		SELECT emit_event(merchant_id, 'opt_out.removed', `+announce+`) FROM lifted`, phone, pq.StringArray(senders))
	return err
}

// Among returns those of some numbers that must not get a batch's messages from any of some senders.
func Among(ctx context.Context, db sqlx.QueryerContext, h *batch.Header, senders []string, phones []sms.Number) (map[sms.Number]bool, error) {
	const toSenders = `merchant_id = '00000000-0000-0000-0000-000000000000' AND sender = ANY($2)`
	condition, args := `source = 'carrier' AND `+toSenders, []any{postgres.Int64s(phones), pq.StringArray(senders)}
	if h.Category == batch.Marketing {
		condition, args = `(merchant_id = $3 OR `+toSenders+`)`, append(args, h.MerchantID)
	}
	var found []sms.Number
	// By each number, or the planner might read all that a merchant has.
	err := sqlx.SelectContext(ctx, db, &found, `
		SELECT number FROM unnest($1::bigint[]) AS number, LATERAL (SELECT FROM opt_outs WHERE phone = number AND `+condition+` LIMIT 1) found
		WHERE EXISTS (SELECT FROM opt_outs WHERE `+condition+`)`, args...)
	out := make(map[sms.Number]bool, len(found))
	for _, phone := range found {
		out[phone] = true
	}
	return out, err
}
