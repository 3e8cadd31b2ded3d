package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/lib/pq"
)

const (
	pollInterval = 250 * time.Millisecond
	failurePause = time.Second
	passSize     = 1000
	// publishLease hides a row from other relays while it is being published.
	publishLease = 3 * time.Second
)

// Publisher is a broker. *queue.Broker is one.
type Publisher interface {
	// Publish returns nil only when the broker has stored every message.
	Publish(ctx context.Context, queue string, bodies [][]byte) error
	// Backlog returns how many messages wait in a queue.
	Backlog(ctx context.Context, queue string) (int, error)
}

// RelayConfig tunes a [Relay]. Its zero value works.
type RelayConfig struct {
	// Rooms, if set, returns the room in some queues, by their names. The others have a zero one.
	Rooms func() map[string]Room
	// LostAfter is how long a published message may go unclaimed before
	// [Relay.Sweep] looks for it in the broker. The default is 10 seconds.
	LostAfter time.Duration
	// Wake, from [Listen], makes the relay publish at once instead of at its next poll.
	Wake <-chan struct{}
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// Room bounds what the shares have out in one queue.
type Room struct {
	// PerShare is how many messages of one share are out at once. The default is 16.
	PerShare int `json:"per_share,omitempty"`
	// Capacity, if set, is how many messages the consumers run at once. Busy shares
	// then divide it, down to one each, so that a new share finds no queue in the broker.
	Capacity int `json:"capacity,omitempty"`
}

// Relay publishes what is due. One at a time is enough; several are safe.
type Relay struct {
	db        *sql.DB
	publisher Publisher
	config    RelayConfig
}

// NewRelay returns a relay from db to publisher.
func NewRelay(db *sql.DB, publisher Publisher, config RelayConfig) *Relay {
	if config.Rooms == nil {
		config.Rooms = func() map[string]Room { return nil }
	}
	config.LostAfter = cmp.Or(config.LostAfter, 10*time.Second)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	return &Relay{db: db, publisher: publisher, config: config}
}

// Run publishes until ctx ends. It logs failures and tries again.
func (r *Relay) Run(ctx context.Context) {
	for ctx.Err() == nil {
		wait, wake := pollInterval, r.config.Wake
		published, err := r.publishDue(ctx)
		switch {
		case err != nil && ctx.Err() == nil:
			r.config.Logger.Warn("cannot publish the outbox; will try again", "error", err)
			wait, wake = failurePause, nil
		case published >= passSize:
			continue
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-time.After(wait):
		}
	}
}

// takeDue hops along the index from one share to the next, so that its cost
// does not depend on how much waits behind each. It holds no lock past the
// statement: a relay that dies or freezes only delays its rows by publishLease.
const takeDue = `
	WITH RECURSIVE shares AS (
		SELECT min(share) AS share FROM volley_outbox WHERE state = 'waiting'
		UNION ALL
		SELECT (SELECT min(share) FROM volley_outbox WHERE state = 'waiting' AND share > shares.share)
		FROM shares WHERE share IS NOT NULL
	), due AS MATERIALIZED (
		SELECT share, queue FROM shares, LATERAL (SELECT queue FROM ` + dueInShare + ` LIMIT 1) first
	), allowed AS MATERIALIZED (
		SELECT queue, greatest(1, least(coalesce(($2::jsonb->queue->>'per_share')::bigint, 16), ($2::jsonb->queue->>'capacity')::bigint / (count(*) + 1))) AS each_share
		FROM (SELECT share, queue FROM due WHERE share > '' UNION SELECT share, queue FROM volley_outbox WHERE state <> 'waiting' AND share > '') busy
		GROUP BY queue)
	UPDATE volley_outbox SET due_at = now() + make_interval(secs => $3)
	WHERE id = ANY(ARRAY(
		SELECT next.id FROM due AS shares LEFT JOIN allowed USING (queue), LATERAL (
			SELECT id FROM ` + dueInShare + `
			LIMIT CASE WHEN shares.share = '' THEN $1::bigint ELSE greatest(0, each_share -
				(SELECT count(*) FROM volley_outbox WHERE state <> 'waiting' AND share = shares.share)) END
			FOR UPDATE SKIP LOCKED) next))
	RETURNING id, ticket, queue, trace`

// dueInShare is a share's line. The bound on the place follows from that on due_at, and ends the index scan.
const (
	place      = `(due_at AT TIME ZONE 'UTC') - lead`
	dueInShare = `volley_outbox WHERE state = 'waiting' AND share = shares.share
		AND due_at <= now() AND ` + place + ` <= now() AT TIME ZONE 'UTC' ORDER BY ` + place + `, id`
)

func (r *Relay) publishDue(ctx context.Context) (published int, err error) {
	due, err := r.take(ctx)
	for queue, pointers := range due {
		err = errors.Join(err, r.publish(ctx, queue, pointers))
		published += len(pointers)
	}
	return published, err
}

type departure struct {
	Pointer
	trace string
}

func (r *Relay) take(ctx context.Context) (map[string][]departure, error) {
	rooms, _ := json.Marshal(r.config.Rooms()) // this type always can be
	rows, err := r.db.QueryContext(ctx, takeDue, passSize, string(rooms), publishLease.Seconds())
	if err != nil {
		return nil, fmt.Errorf("read the outbox: %w", err)
	}
	defer rows.Close()
	due := map[string][]departure{}
	for rows.Next() {
		var pointer departure
		var queue string
		if err := rows.Scan(&pointer.ID, &pointer.Ticket, &queue, &pointer.trace); err != nil {
			return nil, err
		}
		due[queue] = append(due[queue], pointer)
	}
	return due, rows.Err()
}

func (r *Relay) publish(ctx context.Context, queue string, pointers []departure) error {
	var bodies [][]byte
	var ids pq.Int64Array
	var tickets pq.StringArray
	for _, pointer := range pointers {
		body, err := json.Marshal(pointer.Pointer)
		if err != nil {
			return err
		}
		bodies, ids, tickets = append(bodies, body), append(ids, pointer.ID), append(tickets, pointer.Ticket.String())
	}
	traced := map[string]bool{}
	for _, pointer := range pointers {
		if sampled := strings.HasSuffix(pointer.trace, "1"); sampled && !traced[pointer.trace] {
			_, span := startSpan(ctx, pointer.trace, "publish "+queue, trace.SpanKindProducer, queue)
			traced[pointer.trace] = true
			defer span.End()
		}
	}
	if err := r.publisher.Publish(ctx, queue, bodies); err != nil {
		return err
	}
	// A quick consumer has moved some of them on already, or is doing so.
	_, err := r.db.ExecContext(ctx, `
		UPDATE volley_outbox SET state = 'published', due_at = now()
		WHERE id = ANY(ARRAY(
			SELECT id FROM volley_outbox WHERE id = ANY($1) AND ticket = ANY($2) AND state = 'waiting'
			FOR UPDATE SKIP LOCKED))`, ids, tickets)
	return err
}
