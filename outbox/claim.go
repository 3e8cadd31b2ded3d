package outbox

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"
)

// Pointer is the body of a broker message.
type Pointer struct {
	ID     int64     `json:"id"`
	Ticket uuid.UUID `json:"ticket"`
}

// ParsePointer reads a broker message.
func ParsePointer(body []byte) (Pointer, error) {
	var pointer Pointer
	if err := json.Unmarshal(body, &pointer); err != nil {
		return Pointer{}, fmt.Errorf("not an outbox message: %w", err)
	}
	if pointer.ID == 0 || pointer.Ticket == uuid.Nil {
		return Pointer{}, errors.New("not an outbox message: no id or no ticket")
	}
	return pointer, nil
}

// Lease names one consumer's hold on one message. The consumer makes up the token.
type Lease struct {
	ID    int64
	Token uuid.UUID
}

// Claimed is a message that a consumer holds.
type Claimed struct {
	Message
	Lease
	// Failures is the count that was last given to [Postpone].
	Failures int
	// Crashes counts the leases that have run out since then.
	Crashes int
}

// ErrNotHeld means that the message is complete, or another's.
var ErrNotHeld = errors.New("the outbox message is not held")

// Claim takes the message for the time of one lease. It returns [ErrNotHeld]
// for a repeated or outdated delivery. With the same token it is safe to repeat.
func Claim(ctx context.Context, db DB, pointer Pointer, token uuid.UUID, lease time.Duration) (Claimed, error) {
	claimed := Claimed{Lease: Lease{ID: pointer.ID, Token: token}}
	err := db.QueryRowContext(ctx, `
		UPDATE volley_outbox SET state = 'running', claim = $3, due_at = now() + make_interval(secs => $4)
		WHERE id = $1 AND ticket = $2 AND (claim IS NULL OR claim = $3)
		RETURNING queue, kind, payload, share, failures, crashes`,
		pointer.ID, pointer.Ticket, token, lease.Seconds(),
	).Scan(&claimed.Queue, &claimed.Kind, (*[]byte)(&claimed.Payload), &claimed.Share, &claimed.Failures, &claimed.Crashes)
	return claimed, heldError(err)
}

// Complete removes the message, and lets the next of its share go.
func Complete(ctx context.Context, db DB, lease Lease) error {
	return heldError(db.QueryRowContext(ctx, `
		DELETE FROM volley_outbox WHERE id = $1 AND claim = $2
		RETURNING CASE WHEN share <> '' THEN `+notify+`::text END`,
		lease.ID, lease.Token).Scan(new(sql.NullString)))
}

// backToWaiting is the change that makes a row go round again.
const backToWaiting = `state = 'waiting', claim = NULL, ticket = gen_random_uuid()`

// Postpone has the message published again after delay, behind the others of its share.
func Postpone(ctx context.Context, db DB, lease Lease, delay time.Duration, failures int) error {
	return heldError(db.QueryRowContext(ctx, `
		UPDATE volley_outbox SET `+backToWaiting+`, due_at = now() + make_interval(secs => $3), failures = $4, crashes = 0
		WHERE id = $1 AND claim = $2
		RETURNING `+notify+`::text`,
		lease.ID, lease.Token, delay.Seconds(), failures).Scan(new(sql.NullString)))
}

// Crashed sets the crash count of a message that nobody holds, and has it
// published again. It is for one that the broker has given up on.
func Crashed(ctx context.Context, db DB, pointer Pointer, crashes int) error {
	_, err := db.ExecContext(ctx, `
		UPDATE volley_outbox SET `+backToWaiting+`, due_at = now(), crashes = $3
		WHERE id = $1 AND ticket = $2 AND claim IS NULL`, pointer.ID, pointer.Ticket, crashes)
	return err
}

// Renew extends leases, and returns the tokens of those that are still held.
func Renew(ctx context.Context, db DB, leases []Lease, lease time.Duration) (map[uuid.UUID]bool, error) {
	return heldTokens(ctx, db, `
		UPDATE volley_outbox SET due_at = now() + make_interval(secs => $3)
		WHERE id = ANY($1) AND claim = ANY($2) RETURNING claim`, leases, lease.Seconds())
}

// Held returns the tokens of the leases that are still held.
func Held(ctx context.Context, db DB, leases []Lease) (map[uuid.UUID]bool, error) {
	return heldTokens(ctx, db, `SELECT claim FROM volley_outbox WHERE id = ANY($1) AND claim = ANY($2)`, leases)
}

func heldTokens(ctx context.Context, db DB, query string, leases []Lease, more ...any) (map[uuid.UUID]bool, error) {
	var ids pq.Int64Array
	var tokens pq.StringArray
	for _, lease := range leases {
		ids, tokens = append(ids, lease.ID), append(tokens, lease.Token.String())
	}
	rows, err := db.QueryContext(ctx, query, append([]any{ids, tokens}, more...)...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	held := map[uuid.UUID]bool{}
	for rows.Next() {
		var token uuid.UUID
		if err := rows.Scan(&token); err != nil {
			return nil, err
		}
		held[token] = true
	}
	return held, rows.Err()
}

func heldError(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotHeld
	}
	return err
}
