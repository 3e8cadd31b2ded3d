package batch

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/sms"
)

// Writes names some entries of a slice's log, as the event message.outcomes does.
type Writes struct {
	BatchID  uuid.UUID `json:"batch_id"`
	Slice    int       `json:"slice"`
	Versions []int     `json:"versions"`
}

// Outcomes returns the messages that those writes settled, as each stood just then.
func (w Writes) Outcomes(ctx context.Context, db sqlx.QueryerContext) (messages []Message, err error) {
	v := viewer{db: db, scope: Everything}
	if err := v.openBatch(ctx, w.BatchID); err != nil {
		return nil, err
	}
	row, err := loadSliceRow(ctx, db, w.BatchID, w.Slice, "")
	if err != nil {
		return nil, err
	} else if v.slice, err = row.unpack(w.BatchID); err != nil {
		return nil, err
	}
	err = v.slice.readLog(ctx, db, func(version, index int, before Status) {
		if v.slice.Statuses[index].isOutcomeAfter(&before) && slices.Contains(w.Versions, version) {
			messages = append(messages, v.view(index))
		}
	})
	return messages, err
}

// lookedBack is how many of each merchant's messages to a number are searched for one that fits.
const lookedBack = 200

// Texted is a message that a number may have got.
type Texted struct {
	MerchantID uuid.UUID
	Message
}

// LastTexts returns, for each merchant that has one, the last message to a number that may have arrived and that fits.
func LastTexts(ctx context.Context, db sqlx.QueryerContext, phone sms.Number, fits func(Message) bool) (texts []Texted, err error) {
	var rows []struct {
		MessageID
		MerchantID uuid.UUID `db:"merchant_id"`
	}
	err = sqlx.SelectContext(ctx, db, &rows, `
		SELECT batch, position, merchant_id FROM (
			SELECT batch_id AS batch, position, merchant_id, row_number() OVER (PARTITION BY merchant_id ORDER BY batch_id DESC, position DESC) AS age
			FROM message_phones, LATERAL (SELECT merchant_id FROM batches WHERE id = batch_id LIMIT 1) owner WHERE phone = $1) messages
		WHERE age <= $2 ORDER BY merchant_id, age`, phone, lookedBack)
	if err != nil {
		return nil, err
	}
	v := viewer{db: db, scope: Everything}
	for _, row := range rows {
		if len(texts) > 0 && texts[len(texts)-1].MerchantID == row.MerchantID {
			continue
		}
		m, err := v.get(ctx, row.MessageID)
		if err != nil && !fault.IsMissing(err) {
			return nil, err
		}
		if mayHaveArrived := len(m.CarrierIDs) > 0 || slices.Contains([]State{Sending, Sent, Delivered, Undelivered, Unknown}, m.State); mayHaveArrived && fits(m) {
			texts = append(texts, Texted{row.MerchantID, m})
		}
	}
	return texts, nil
}

// Reconsider makes workers read again whatever they have yet to send to some numbers. Until tx ends
// none can claim those slices, and afterwards none that had them can mark.
func Reconsider(ctx context.Context, tx *sqlx.Tx, phones ...sms.Number) error {
	_, err := tx.ExecContext(ctx, `
		UPDATE slices SET stale = true FROM (
			SELECT open.* FROM (SELECT DISTINCT batch_id, position / $2 AS number FROM message_phones WHERE phone = ANY($1::bigint[]) ORDER BY 1, 2) listed,
			LATERAL (SELECT batch_id, number FROM slices WHERE batch_id = listed.batch_id AND number = listed.number AND due_at IS NOT NULL FOR UPDATE) open) locked
		WHERE slices.batch_id = locked.batch_id AND slices.number = locked.number`, postgres.Int64s(phones), sliceSize)
	return err
}

// Wake makes workers look again at a merchant's marketing, as after a change of its hours.
func Wake(ctx context.Context, tx *sqlx.Tx, merchantID uuid.UUID) error {
	_, err := tx.ExecContext(ctx, `
		UPDATE slices SET stale = true, due_at = least(due_at, now()) WHERE due_at IS NOT NULL AND batch_id = ANY(ARRAY(
			SELECT id FROM batches WHERE merchant_id = $1 AND finished_at IS NULL AND category = 'marketing'))`, merchantID)
	return err
}
