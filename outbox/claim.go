package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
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

	trace string
}

// ErrNotHeld means that the message is complete, or another's.
var ErrNotHeld = errors.New("the outbox message is not held")

// Bid asks for a message, under a token that the consumer makes up.
type Bid struct {
	Pointer
	Token uuid.UUID
}

// inOrder locks the rows $1 by their ids, so that two statements on many cannot deadlock.
const inOrder = `id = ANY(ARRAY(SELECT id FROM volley_outbox WHERE id = ANY($1) ORDER BY id FOR UPDATE))`

// Claim takes messages for the time of one lease, and returns them by their tokens. It leaves
// out a repeated or outdated delivery. With the same token it is safe to repeat.
func Claim(ctx context.Context, db DB, lease time.Duration, bids ...Bid) (map[uuid.UUID]Claimed, error) {
	bids = slices.SortedFunc(slices.Values(bids), func(a, b Bid) int { return cmp.Compare(a.ID, b.ID) }) // as inOrder does
	ids, tickets, tokens := make(pq.Int64Array, len(bids)), make(pq.StringArray, len(bids)), make(pq.StringArray, len(bids))
	for i, bid := range bids {
		ids[i], tickets[i], tokens[i] = bid.ID, bid.Ticket.String(), bid.Token.String()
	}
	rows, err := db.QueryContext(ctx, `
		UPDATE volley_outbox SET state = 'running', claim = token, due_at = now() + make_interval(secs => $4)
		FROM (SELECT * FROM unnest($1::bigint[], $2::uuid[], $3::uuid[]) AS bids (bid_id, bid_ticket, token), LATERAL (
			SELECT FROM volley_outbox WHERE id = bid_id FOR UPDATE) locked) bids
		WHERE id = bid_id AND ticket = bid_ticket AND (claim IS NULL OR claim = token)
		RETURNING id, claim, queue, kind, payload, share, failures, crashes, trace`, ids, tickets, tokens, lease.Seconds())
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	claimed := make(map[uuid.UUID]Claimed, len(bids))
	for rows.Next() {
		var c Claimed
		if err := rows.Scan(&c.ID, &c.Token, &c.Queue, &c.Kind, (*[]byte)(&c.Payload), &c.Share, &c.Failures, &c.Crashes, &c.trace); err != nil {
			return nil, err
		}
		claimed[c.Token] = c
	}
	return claimed, rows.Err()
}

// Complete removes messages, and lets the next of their shares go. It returns the tokens of those that were held.
func Complete(ctx context.Context, db DB, leases ...Lease) (map[uuid.UUID]bool, error) {
	return heldTokens(ctx, db, `
		WITH done AS (DELETE FROM volley_outbox WHERE `+inOrder+` AND claim = ANY($2) RETURNING claim, share)
		SELECT claim FROM done, (SELECT count(`+notify+`) FROM (SELECT FROM done WHERE share <> '' LIMIT 1) shared) notified (times) WHERE times >= 0`, leases)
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
		WHERE `+inOrder+` AND claim = ANY($2) RETURNING claim`, leases, lease.Seconds())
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
