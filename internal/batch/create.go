package batch

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/sms"
)

const verificationLife = 10 * time.Minute

// Fields are what a merchant says about a batch, beside its list.
type Fields struct {
	Category Category `json:"category" enum:"verification,notification,marketing"`
	Text     string   `json:"text,omitempty" maxLength:"1600" doc:"The message. {{name}} stands for a variable or a column."`
	Brief    string   `json:"brief,omitempty" maxLength:"4000" doc:"In place of text: what the AI back end should write"`
	Writing
	Region    string     `json:"region,omitempty" doc:"Where numbers without a country code are from. The default is the merchant's."`
	CouponID  *uuid.UUID `json:"coupon,omitempty" doc:"A coupon's id. Each recipient gets a code of their own, for {{coupon}}."`
	SendAt    *time.Time `json:"send_at,omitempty"`
	ExpiresAt *time.Time `json:"expires_at,omitempty" doc:"Nothing is sent after it. For verification the default is 10 minutes on."`
}

// Request is all that makes a batch.
type Request struct {
	Fields
	MerchantID uuid.UUID
	Dressing
	Approvals Approvals
	// Routable, if set, tells the numbers that a channel can reach.
	Routable func(sms.Number) bool
	// Sandbox is nil when it is not known what the workers send through.
	Sandbox     *bool
	Fingerprint []byte
	Numbers     *sms.Parser
	Banned      func(sms.Number) bool
	// Sensitive, if set, returns a word in a text that must not be sent.
	Sensitive func(text string) string
	List      list.Reader
	// ListInTx says that the list is read through the transaction that stores the batch.
	ListInTx bool
	// Now, if set, is the time by a better clock than this node's.
	Now time.Time
	// Test marks a test send.
	Test bool

	resendOf *uuid.UUID
}

// Variables checks a text, and returns the names of its variables.
func Variables(text string) ([]string, error) {
	t, err := Fields{Text: text}.template()
	return t.variables, err
}

func (f Fields) template() (template, error) {
	text, name, limit := f.Text, "text", MaxText
	if f.Brief != "" {
		text, name, limit = f.Brief, "brief", MaxBrief
	}
	switch {
	case f.Text != "" && f.Brief != "":
		return template{}, fault.Invalid.New("invalid_text", "give text or brief, not both")
	case strings.TrimSpace(text) == "":
		return template{}, fault.Invalid.New("invalid_text", "give the message as text, or name a template, or give a brief")
	case utf8.RuneCountInString(text) > limit:
		return template{}, fault.Invalid.New("invalid_text", "%s is longer than %d characters", name, limit)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return template{}, fault.Invalid.New("invalid_text", "%s must be UTF-8, without NUL", name)
	}
	t, err := parseTemplate(text, []string{}, f.CouponID)
	if t.lacksCoupon(f.CouponID) && err == nil {
		err = errors.New("there is no {{coupon}} for the coupon's code")
	}
	if err != nil {
		return template{}, fault.Invalid.New("invalid_text", "in %s, %v", name, err)
	}
	return t, nil
}

func (r Request) header() (*Header, error) {
	h := &Header{
		ID: uuid.Must(uuid.NewV7()), MerchantID: r.MerchantID, State: Running, Category: r.Category, Region: r.Numbers.Region(),
		Text: r.Text, Brief: r.Brief, Writing: r.Writing, Dressing: r.Dressing, Approvals: r.Approvals, Sandbox: r.Sandbox, SendAt: r.SendAt, ExpiresAt: r.ExpiresAt,
		CouponID: r.CouponID, Test: r.Test, ResendOf: r.resendOf,
	}
	if !h.Category.Valid() {
		return nil, fault.Invalid.New("invalid_category", "category must be verification, notification or marketing")
	}
	if err := r.checkWriting(r.Brief); err != nil {
		return nil, err
	}
	start := cmp.Or(r.Now, time.Now()).Add(h.Delay())
	switch {
	case h.Delay() > 366*24*time.Hour:
		return nil, fault.Invalid.New("invalid_time", "send_at is more than a year away")
	case h.SendAt != nil && time.Since(*h.SendAt) > 24*time.Hour:
		return nil, fault.Invalid.New("invalid_time", "send_at is more than a day in the past: to send now, leave it out")
	case h.ExpiresAt != nil && !h.ExpiresAt.After(start):
		return nil, fault.Invalid.New("invalid_time", "expires_at must be in the future, and after send_at")
	case h.ExpiresAt == nil && h.Category == Verification:
		h.ExpiresAt = new(start.Add(verificationLife))
	}
	return h, nil
}

// Delay is how long it is until the batch may start.
func (h *Header) Delay() time.Duration {
	if h.SendAt == nil {
		return 0
	}
	return max(time.Until(*h.SendAt), 0)
}

func (r Request) open() (*Header, template, error) {
	h, err := r.header()
	if err != nil {
		return nil, template{}, err
	}
	t, err := r.template()
	if h.Variables = t.variables; err == nil && r.Sensitive != nil {
		if word := r.Sensitive(strings.Join(t.literals, "0")); word != "" {
			err = SensitiveWord(word).Refusal()
		}
	}
	return h, t, err
}

func (h *Header) insert(ctx context.Context, tx *sqlx.Tx, fingerprint []byte) error {
	err := tx.GetContext(ctx, &h.CreatedAt, `
		INSERT INTO batches (id, merchant_id, state, category, region, text, brief, variables, signature, total, sandbox,
			single, fingerprint, send_at, expires_at, test, resend_of, coupon_id, sender_name, notice, approvals, industry, write, review, max_parts, finished_at)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25,
			CASE WHEN $3 = 'finished' THEN now() END)
		RETURNING created_at`,
		h.ID, h.MerchantID, h.State, h.Category, h.Region, h.Text, h.Brief, h.Variables, h.Signature, h.Total, h.Sandbox,
		h.Single, fingerprint, h.SendAt, h.ExpiresAt, h.Test, h.ResendOf, h.CouponID, h.SenderName, h.Notice, h.Approvals,
		h.Industry, h.Write, h.Review, h.MaxParts)
	if err != nil {
		return fmt.Errorf("store the batch: %w", err)
	}
	return nil
}

// Create stores the batch, its recipients and its outbox messages in tx.
func Create(ctx context.Context, tx *sqlx.Tx, request Request) (Batch, error) {
	h, t, err := request.open()
	if err != nil {
		return Batch{}, err
	}
	reader := &intake{judge: newJudge(h, request, t)}
	if err := reader.store(ctx, tx); err != nil {
		return Batch{}, err
	}
	if reader.openSlices == 0 {
		h.State = Finished
	}
	if err := h.insert(ctx, tx, request.Fingerprint); err != nil {
		return Batch{}, err
	}
	if h.State == Finished {
		err = h.announceEnd(ctx, tx)
	} else {
		err = h.start(ctx, tx, reader.openSlices)
	}
	if err != nil {
		return Batch{}, err
	}
	return Get(ctx, tx, Everything, h.ID)
}

// RefuseRepeat fails if the merchant made the same request in the last 10 minutes.
func RefuseRepeat(ctx context.Context, tx *sqlx.Tx, merchantID uuid.UUID, fingerprint []byte) error {
	var id uuid.UUID
	err := tx.GetContext(ctx, &id, `
		SELECT id FROM batches WHERE fingerprint = $1 AND merchant_id = $2 AND created_at > now() - interval '10 minutes' LIMIT 1`,
		fingerprint, merchantID)
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	return fault.Conflict.New("duplicate_batch",
		"batch %s, of the last 10 minutes, is the same; to send it again on purpose, give a new Idempotency-Key", id)
}
