package outbox

import (
	"context"
	"errors"
	"fmt"
)

// Sweep takes back the messages of consumers whose leases have run out, and
// those that the broker has lost. Call it every few seconds.
func (r *Relay) Sweep(ctx context.Context) error {
	return errors.Join(r.sweepLeases(ctx), r.sweepBroker(ctx))
}

func (r *Relay) sweepLeases(ctx context.Context) error {
	return r.takeBack(ctx, "took back the jobs of a dead worker", `
		UPDATE volley_outbox SET `+backToWaiting+`, crashes = crashes + 1
		WHERE id = ANY(ARRAY(
			SELECT id FROM volley_outbox WHERE state = 'running' AND due_at < now() FOR UPDATE SKIP LOCKED))`)
}

// sweepBroker tells a lost message from one that waits in a long queue by
// counting: a queue is first in, first out, so when it holds fewer than were
// published and not claimed, the oldest are the ones that have gone.
func (r *Relay) sweepBroker(ctx context.Context) error {
	queues, err := r.overdueQueues(ctx)
	if err != nil {
		return fmt.Errorf("look for lost messages: %w", err)
	}
	for _, queue := range queues {
		backlog, err := r.publisher.Backlog(ctx, queue)
		if err != nil {
			return err
		}
		// The ticket stays, so a message that was only slow still counts.
		err = r.takeBack(ctx, "publishing again what the broker has lost", `
			UPDATE volley_outbox SET state = 'waiting'
			WHERE state = 'published' AND due_at < now() - make_interval(secs => $3) AND id = ANY(ARRAY(
				SELECT id FROM volley_outbox WHERE state = 'published' AND queue = $1 ORDER BY due_at DESC OFFSET $2))`,
			queue, backlog, r.config.LostAfter.Seconds())
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Relay) overdueQueues(ctx context.Context) (queues []string, err error) {
	rows, err := r.db.QueryContext(ctx, `
		SELECT DISTINCT queue FROM volley_outbox WHERE state = 'published' AND due_at < now() - make_interval(secs => $1)`,
		r.config.LostAfter.Seconds())
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var queue string
		if err := rows.Scan(&queue); err != nil {
			return nil, err
		}
		queues = append(queues, queue)
	}
	return queues, rows.Err()
}

func (r *Relay) takeBack(ctx context.Context, event, update string, args ...any) error {
	result, err := r.db.ExecContext(ctx, update, args...)
	if err != nil {
		return fmt.Errorf("sweep the outbox: %w", err)
	}
	if count, _ := result.RowsAffected(); count > 0 {
		r.config.Logger.Warn(event, "jobs", count)
	}
	return nil
}
