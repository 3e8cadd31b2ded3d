package batch

import (
	"context"
	"encoding/json"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/sms"
)

// Single is one message that has been checked and not yet stored. It pays its
// quotas as it is accepted. Singles that come together share a batch, which lists
// leave out, so that they are stored and sent as a set too.
type Single struct {
	*Header
	Phone sms.Number
	Parts int

	values []string
}

// MaxSingles is the most that share a batch: as many as may take the urgent lane.
const MaxSingles = maxUrgentRows

// The values of each row in a batch of singles.
var singleVariables = []string{"text", "reference", "vars"}

const singleText, singleReference, singleVars = 0, 1, 2

// ErrBanned is the error of a single message to a banned number.
var ErrBanned = fault.Forbidden.New(ReasonBanned, "%s", BannedPhone)

// NewSingle checks a request whose list has one row. What would skip that row is its error.
func NewSingle(request Request, reference string) (*Single, error) {
	h, t, err := request.open()
	if err != nil {
		return nil, err
	}
	j := newJudge(h, request, t)
	var recipient Recipient
	for row, err := range j.rows {
		if err != nil {
			return nil, err
		}
		recipient = row.Recipient
	}
	if skip := recipient.Skip; skip != nil && skip.Reason == ReasonBanned {
		return nil, ErrBanned
	} else if skip != nil {
		return nil, skip.Refusal()
	}
	text := j.composer.Text(recipient, 0)
	var vars []byte
	if len(h.Approvals) > 0 {
		vars, _ = json.Marshal(h.varsOf(recipient)) // this type always can be
	}
	h.Single, h.Text, h.Variables = true, "{{text}}", singleVariables
	return &Single{Header: h, Phone: recipient.Phone, Parts: sms.CountParts(recipient.Phone, text), values: []string{text, reference, string(vars)}}, nil
}

// StoreSingles stores messages with the first one's merchant, category, approvals and expiry, and
// their outbox message. It spends the daily quota, or fails with [ErrOverQuota].
func StoreSingles(ctx context.Context, tx *sqlx.Tx, singles []*Single) ([]Message, error) {
	h := *singles[0].Header
	h.ID, h.Total = uuid.Must(uuid.NewV7()), len(singles)
	if err := h.insert(ctx, tx, nil); err != nil {
		return nil, err
	}
	if err := h.start(ctx, tx, 1); err != nil {
		return nil, err
	}

	slice, packed, parts := &Slice{batchText: h.ID.String()}, newPacker(0), 0
	var phones pq.Int64Array
	for _, s := range singles {
		recipient := Recipient{Line: 1, Phone: s.Phone, Values: s.values}
		packed.recipient(recipient)
		slice.Recipients, slice.Statuses = append(slice.Recipients, recipient), append(slice.Statuses, Status{State: Pending})
		phones, parts = append(phones, int64(s.Phone)), parts+s.Parts
	}
	// Last, since the merchant's other messages wait for the quota's row until the commit.
	_, err := tx.ExecContext(ctx, `
		WITH slice AS (
			INSERT INTO slices (batch_id, number, size, pending, skipped, due_at, recipients) VALUES ($1, 0, $2, $2, 0, 'epoch', $3)
		), indexed AS (
			INSERT INTO message_phones (phone, batch_id, position) SELECT phone, $1, n - 1 FROM unnest($4::bigint[]) WITH ORDINALITY AS p (phone, n))
		SELECT spend_daily_quota($5, $6, $7, $8)`,
		h.ID, h.Total, packed.data, phones, h.MerchantID, h.OnSandbox(), h.Urgent(), parts)
	if err != nil {
		return nil, refusalOf(err)
	}

	composer, err := h.Composer()
	v, messages := viewer{header: &h, composer: composer, slice: slice}, make([]Message, len(singles))
	for i := range messages {
		messages[i] = v.view(i)
	}
	return messages, err
}
