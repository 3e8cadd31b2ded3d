// Package outbox makes a message part of a PostgreSQL transaction, and sees it
// through a broker to one consumer.
//
// A message is a row. [Add] writes it; a [Relay] publishes a [Pointer] to it; a
// consumer [Claim]s it, and then [Complete]s or [Postpone]s it. The row stays
// until it is complete, so neither a lost broker nor a dead consumer loses it.
//
// Its table comes from migrations.Jobs. Most programs use it through package jobs.
package outbox

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/lib/pq"
)

// DB is a *sql.DB or a *sql.Tx, or sqlx's form of either.
type DB interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Message is one piece of work.
type Message struct {
	Queue   string
	Kind    string
	Payload json.RawMessage
	// Share groups messages that take turns: only [Room.PerShare] of them
	// are out at once, oldest first. Messages without a share are not held back.
	Share string
	// Lead moves the message up its share's line, each time it joins it: it counts as
	// having waited that much longer. It never makes it due any sooner.
	Lead time.Duration
	// Delay is how long the message waits before it is published.
	Delay time.Duration
}

// notify wakes the relay when the transaction commits.
const notify = `pg_notify('` + notifyChannel + `', '')`

// Add stores messages. Given a transaction, they exist only if that commits.
func Add(ctx context.Context, db DB, messages ...Message) error {
	if len(messages) == 0 {
		return nil
	}
	var queues, kinds, payloads, shares pq.StringArray
	var leads, delays pq.Float64Array
	for _, m := range messages {
		queues, kinds, shares = append(queues, m.Queue), append(kinds, m.Kind), append(shares, m.Share)
		payloads, leads, delays = append(payloads, string(m.Payload)), append(leads, max(m.Lead, 0).Seconds()), append(delays, m.Delay.Seconds())
	}
	_, err := db.ExecContext(ctx, `
		WITH added AS (
			INSERT INTO volley_outbox (queue, kind, payload, share, trace, lead, due_at)
			SELECT queue, kind, payload, share, $7, make_interval(secs => lead), statement_timestamp() + make_interval(secs => delay)
			FROM unnest($1::text[], $2::text[], $3::jsonb[], $4::text[], $5::float8[], $6::float8[]) AS m (queue, kind, payload, share, lead, delay))
		SELECT `+notify, queues, kinds, payloads, shares, leads, delays, traceOf(ctx))
	if err != nil {
		return fmt.Errorf("add to the outbox: %w", err)
	}
	return nil
}
