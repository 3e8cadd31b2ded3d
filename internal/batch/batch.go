// Package batch stores batches and the state of each of their messages.
//
// Recipients are packed into slices of 1,000, and each change of state is an
// entry for a whole group in the slice's log, so the database works on sets
// and never on single messages. docs/architecture.md describes the tables.
package batch

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/fault"
)

// Category is what a batch is for. It decides the lane and the limit for one phone.
type Category string

// The categories.
const (
	Verification Category = "verification"
	Notification Category = "notification"
	Marketing    Category = "marketing"
)

// Valid reports whether it is one of those.
func (c Category) Valid() bool { return c == Verification || c == Notification || c == Marketing }

// The states of a batch.
const (
	Scheduled = "scheduled"
	Running   = "running"
	Paused    = "paused"
	Finished  = "finished"
	Cancelled = "cancelled"
)

// masked stands in for the text of a verification message, any part of which may be the code.
const masked = "******"

// Waiting says why a batch is not moving.
type Waiting struct {
	Reason string    `json:"reason" doc:"scheduled, retry, sending_hours, daily_quota, merchant_quota, global_quota, channel_unavailable, limiter_unavailable, writing, approval, token_budget, ai_unavailable, no_worker or no_scheduler"`
	Until  time.Time `json:"until" doc:"When it will try again"`
}

// Batch is a batch as its merchant sees it.
type Batch struct {
	ID         uuid.UUID `json:"id"`
	MerchantID uuid.UUID `json:"merchant_id"`
	State      string    `json:"state" enum:"scheduled,running,paused,finished,cancelled"`
	PausedBy   Pauser    `json:"paused_by,omitempty" enum:"merchant,operator,failures" doc:"failures: it paused itself, since nearly all its messages failed"`
	Category   Category  `json:"category"`
	Region     string    `json:"region"`
	Text       string    `json:"text" doc:"Empty until it has been written from the brief"`
	Brief      string    `json:"brief,omitempty"`
	Writing
	Source     string        `json:"source,omitempty" enum:"primary,backup,template,merchant" doc:"Where a text that was written once is from"`
	CouponID   *uuid.UUID    `json:"coupon,omitempty"`
	Total      int           `json:"total"`
	Counts     map[State]int `json:"counts" doc:"A number for every message state. They add up to the total."`
	Waiting    *Waiting      `json:"waiting"`
	Sandbox    bool          `json:"sandbox" doc:"True when the batch reaches nobody"`
	Test       bool          `json:"test,omitempty" doc:"True for a test send"`
	ResendOf   *uuid.UUID    `json:"resend_of,omitempty" doc:"The batch whose unreached rows it sends again"`
	SendAt     *time.Time    `json:"send_at"`
	ExpiresAt  *time.Time    `json:"expires_at"`
	CreatedAt  time.Time     `json:"created_at"`
	FinishedAt *time.Time    `json:"finished_at" doc:"When the last message was settled, in a cancelled batch too"`
}

// Header is a batch's own row: all that is needed to work on its messages.
type Header struct {
	ID           uuid.UUID      `db:"id"`
	MerchantID   uuid.UUID      `db:"merchant_id"`
	State        string         `db:"state"`
	PausedBy     Pauser         `db:"paused_by"`
	PausedItself bool           `db:"paused_itself"`
	RestingTurns int            `db:"resting_turns"`
	Category     Category       `db:"category"`
	Region       string         `db:"region"`
	Text         string         `db:"text"`
	Brief        string         `db:"brief"`
	Variables    pq.StringArray `db:"variables"`
	Dressing
	Writing
	Source         string     `db:"source"`
	Unapproved     bool       `db:"unapproved"`
	ApprovedRounds int        `db:"approved_rounds"`
	Approvals      Approvals  `db:"approvals"`
	Total          int        `db:"total"`
	Sandbox        *bool      `db:"sandbox"`
	Single         bool       `db:"single"`
	Test           bool       `db:"test"`
	ResendOf       *uuid.UUID `db:"resend_of"`
	CouponID       *uuid.UUID `db:"coupon_id"`
	SendAt         *time.Time `db:"send_at"`
	ExpiresAt      *time.Time `db:"expires_at"`
	WaitingReason  string     `db:"waiting_reason"`
	WaitingUntil   *time.Time `db:"waiting_until"`
	FaultReason    string     `db:"fault_reason"`
	FaultDetail    string     `db:"fault_detail"`
	CreatedAt      time.Time  `db:"created_at"`
	FinishedAt     *time.Time `db:"finished_at"`
}

const headerColumns = `id, merchant_id, state, paused_by, paused_itself, resting_turns, category, region, text, brief, variables, signature,
	industry, write, review, max_parts, source, unapproved, approved_rounds,
	sender_name, notice, approvals, total, sandbox, single, test, resend_of, coupon_id, send_at, expires_at, waiting_reason, waiting_until, fault_reason, fault_detail, created_at, finished_at`

// Expired reports whether it is too late to send.
func (h *Header) Expired() bool { return h.ExpiresBy(time.Now()) }

// ExpiresBy reports whether it will be too late at a moment.
func (h *Header) ExpiresBy(moment time.Time) bool {
	return h.ExpiresAt != nil && !moment.Before(*h.ExpiresAt)
}

// KeepsHours reports whether the batch goes only in its merchant's sending hours.
func (h *Header) KeepsHours() bool { return h.Category == Marketing && !h.Test }

// ExpiresOvernight is why a message does not wait for those.
var ExpiresOvernight = Skip{Reason: ReasonExpired, Detail: "it expires before the sending hours begin"}

// OnSandbox reports whether the batch is known to reach nobody.
func (h *Header) OnSandbox() bool { return h.Sandbox != nil && *h.Sandbox }

// IssuesCodes reports whether the batch takes codes from a coupon. A test send has stand-ins.
func (h *Header) IssuesCodes() bool { return h.CouponID != nil && !h.Test }

// Scope limits what a caller sees. Its zero value sees nothing.
type Scope struct {
	MerchantID uuid.UUID
	// All is for operators and for Volley itself.
	All bool
}

// Everything is the scope without a limit.
var Everything = Scope{All: true}

// Narrowing is the scope as a condition on a column merchant_id, with [Scope.MerchantID] as the first
// parameter. The two scopes get two statements, so that each is planned for its own index.
func (s Scope) Narrowing() string {
	if s.All {
		return `$1::uuid IS NOT NULL`
	}
	return `merchant_id = $1`
}

// inScope is a condition on batches, for a scope given as the first two parameters.
// A batch that is being pruned is in nobody's.
const inScope = `($1 OR merchant_id = $2) AND state <> 'pruned'`

// Load returns a batch's header.
func Load(ctx context.Context, db sqlx.QueryerContext, scope Scope, id uuid.UUID) (*Header, error) {
	return loadHeader(ctx, db, scope, id, "")
}

// Lock is [Load] that orders all who change a batch from outside a claim, and its finish.
// Take it before any slice or dead letter of the batch.
func Lock(ctx context.Context, tx *sqlx.Tx, scope Scope, id uuid.UUID) (*Header, error) {
	return loadHeader(ctx, tx, scope, id, " FOR NO KEY UPDATE")
}

func loadHeader(ctx context.Context, db sqlx.QueryerContext, scope Scope, id uuid.UUID, locking string) (*Header, error) {
	var header Header
	err := sqlx.GetContext(ctx, db, &header,
		`SELECT `+headerColumns+` FROM batches WHERE `+inScope+` AND id = $3`+locking, scope.All, scope.MerchantID, id)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, fault.Missing("batch")
	}
	return &header, err
}

// Get returns a batch with its counts.
func Get(ctx context.Context, db sqlx.QueryerContext, scope Scope, id uuid.UUID) (Batch, error) {
	batches, err := selectBatches(ctx, db, scope, `id = $3`, id, 1)
	if err != nil {
		return Batch{}, err
	} else if len(batches) == 0 {
		return Batch{}, fault.Missing("batch")
	}
	return batches[0], nil
}

// List returns up to limit batches that came before the given one, newest first.
// uuid.Max starts at the newest.
func List(ctx context.Context, db sqlx.QueryerContext, scope Scope, before uuid.UUID, limit int) ([]Batch, error) {
	return selectBatches(ctx, db, scope, `id < $3 AND NOT single`, before, limit)
}

// eachState joins format, filled with each state's column and its place from 1.
func eachState(format string) string {
	terms := make([]string, len(States))
	for i, state := range States {
		terms[i] = fmt.Sprintf(format, state, i+1)
	}
	return strings.Join(terms, ", ")
}

// selectBatches reads state and counts in one statement, so that they agree.
func selectBatches(ctx context.Context, db sqlx.QueryerContext, scope Scope, condition string, id uuid.UUID, limit int) ([]Batch, error) {
	var rows []struct {
		Header
		Counts pq.Int64Array `db:"counts"`
	}
	err := sqlx.SelectContext(ctx, db, &rows,
		`SELECT `+headerColumns+`, `+sumCounts+` FROM batches WHERE `+inScope+` AND `+condition+` ORDER BY id DESC LIMIT $4`,
		scope.All, scope.MerchantID, id, limit)
	batches := make([]Batch, len(rows))
	for i, row := range rows {
		batches[i] = row.view(row.Counts)
	}
	return batches, err
}

func (h *Header) view(counts []int64) Batch {
	b := Batch{
		ID: h.ID, MerchantID: h.MerchantID, State: h.State, Category: h.Category, Region: h.Region,
		Text: h.Category.Readable(h.Text), Brief: h.Category.Readable(h.Brief), Total: h.Total, Counts: map[State]int{},
		Writing: h.Writing, Source: h.Source, PausedBy: h.PausedBy, Sandbox: h.OnSandbox(), Test: h.Test, ResendOf: h.ResendOf, CouponID: h.CouponID,
		SendAt: h.SendAt, ExpiresAt: h.ExpiresAt, CreatedAt: h.CreatedAt, FinishedAt: h.FinishedAt,
	}
	for i, state := range States {
		b.Counts[state] = int(counts[i])
	}
	// A wait that has just ended still shows, or a repeated one would flicker.
	const lingering = 2 * time.Second
	switch {
	case h.State != Running:
	case h.Unapproved:
		b.Waiting = &Waiting{Reason: WaitApproval, Until: time.Now().UTC()}
	case h.SendAt != nil && h.SendAt.After(time.Now()):
		b.State, b.Waiting = Scheduled, &Waiting{Reason: Scheduled, Until: *h.SendAt}
	case h.WaitingUntil != nil && time.Since(*h.WaitingUntil) < lingering:
		b.Waiting = &Waiting{Reason: h.WaitingReason, Until: *h.WaitingUntil}
	}
	return b
}

// Readable returns a text as it may be shown.
func (c Category) Readable(text string) string {
	if c == Verification && text != "" {
		return masked
	}
	return text
}
