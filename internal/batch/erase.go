package batch

import (
	"context"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/sms"
)

// erasedText stands in for a text that was for one person alone, and so may name them.
const erasedText = "[erased]"

// MessagesTo returns up to limit of the messages to a number.
func MessagesTo(ctx context.Context, db sqlx.QueryerContext, scope Scope, phone sms.Number, limit int) ([]MessageID, error) {
	return findIDs(ctx, db, scope, phoneIndex, int64(phone), MessageID{Batch: uuid.Max}, limit)
}

// Erase takes the number and the values out of a message of a locked batch. Its state still
// counts. If it is pending, the next turn skips it; a worker that has read it cannot mark it.
func (h *Header) Erase(ctx context.Context, tx *sqlx.Tx, id MessageID) error {
	s, err := loadSlice(ctx, tx, h.ID, id.slice(), " FOR UPDATE")
	if err != nil {
		return err
	}
	erased := &s.Recipients[id.index()]
	phone := erased.Phone
	erased.Phone, erased.Values = 0, nil
	_, err = tx.ExecContext(ctx, `
		WITH unindexed AS (
			DELETE FROM message_phones WHERE phone = $4 AND batch_id = $1 AND position = $5
		), own_text AS (
			UPDATE batches SET text = $6, brief = '' WHERE id = $1 AND total = 1 AND NOT single AND text <> '')
		UPDATE slices SET recipients = $3, stale = true WHERE batch_id = $1 AND number = $2`,
		h.ID, id.slice(), packRecipients(s.Recipients), int64(phone), id.Position, erasedText)
	return err
}
