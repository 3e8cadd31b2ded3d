package batch

import (
	"context"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/sms"
)

// Single is one message that has been checked and not yet stored. It becomes a
// batch of one, which lists leave out, and pays its quotas as it is accepted.
type Single struct {
	*Header
	Phone sms.Number
	Parts int

	recipient Recipient
	composer  *Composer
}

// NewSingle checks a request whose list has one row. What would skip that row is its error.
func NewSingle(request Request, reference string) (*Single, error) {
	h, t, err := request.open()
	if err != nil {
		return nil, err
	}
	h.Single, h.Reference, h.Total = true, reference, 1
	s := &Single{Header: h, composer: newComposer(t, h.Signature)}
	for row := range request.List(t.variables) {
		s.recipient = newIntake(h, request, s.composer).judge(row)
	}
	if skip := s.recipient.Skip; skip != nil && skip.Reason == ReasonBanned {
		return nil, ErrBanned
	} else if skip != nil {
		return nil, fault.Invalid.New(skip.Reason, "%s", skip.Detail)
	}
	s.Phone, s.Parts = s.recipient.Phone, sms.CountParts(s.composer.Text(s.recipient))
	return s, nil
}

// ErrBanned is the error of a single message to a banned number.
var ErrBanned = fault.Forbidden.New(ReasonBanned, "%s", BannedPhone)

// Store stores the message and its outbox message, and spends the daily quota, or fails with [ErrOverQuota].
func (s *Single) Store(ctx context.Context, tx *sqlx.Tx) (Message, error) {
	if err := s.insert(ctx, tx, nil); err != nil {
		return Message{}, err
	}
	if err := s.enqueueTurns(ctx, tx, 1); err != nil {
		return Message{}, err
	}
	packed := newPacker(0)
	packed.recipient(s.recipient)
	// Last, since the merchant's other messages wait for the quota's row until the commit.
	_, err := tx.ExecContext(ctx, `
		WITH slice AS (INSERT INTO slices (batch_id, number, size, pending, skipped, due_at, recipients) VALUES ($1, 0, 1, 1, 0, 'epoch', $2)),
			indexed AS (INSERT INTO message_phones (phone, batch_id, position) VALUES ($3, $1, 0))
		SELECT spend_daily_quota($4, $5, $6, $7)`,
		s.ID, packed.data, int64(s.Phone), s.MerchantID, s.OnSandbox(), s.Urgent(), s.Parts)
	if err != nil {
		return Message{}, quotaError(err)
	}
	slice := &Slice{Recipients: []Recipient{s.recipient}, Statuses: []Status{{State: Pending}}, batchText: s.ID.String()}
	return (&viewer{header: s.Header, composer: s.composer, slice: slice}).view(0), nil
}
