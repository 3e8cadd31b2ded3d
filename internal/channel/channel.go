// Package channel records what the workers can send through, for the API.
package channel

import (
	"context"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/sms"
)

// Record notes that a worker has started with channels, in their failover order.
func Record(ctx context.Context, tx *sqlx.Tx, channels []sms.Channel) error {
	for position, c := range channels {
		info := c.Info()
		_, err := tx.ExecContext(ctx, `
			INSERT INTO channels (name, rate, price, sandbox, position) VALUES ($1, $2, $3, $4, $5)
			ON CONFLICT (name) DO UPDATE SET rate = $2, price = $3, sandbox = $4, position = $5, started_at = now()`,
			info.Name, info.Rate, info.Price, info.Sandbox, position)
		if err != nil {
			return err
		}
	}
	return nil
}

// First returns the first channel of the worker that started last, or nil when none has ever started.
func First(ctx context.Context, db sqlx.QueryerContext) (*sms.Info, error) {
	var first []*sms.Info
	err := sqlx.SelectContext(ctx, db, &first, `SELECT name, rate, price, sandbox FROM channels ORDER BY started_at DESC, position LIMIT 1`)
	if len(first) == 0 {
		return nil, err
	}
	return first[0], err
}

// OnSandbox reports whether that channel is the sandbox, or nil.
func OnSandbox(ctx context.Context, db sqlx.QueryerContext) (*bool, error) {
	first, err := First(ctx, db)
	if first == nil {
		return nil, err
	}
	return &first.Sandbox, err
}
