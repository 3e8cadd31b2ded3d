// Package channel records what the workers can send through, for the API.
package channel

import (
	"context"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/sms"
)

// Record notes that a worker has started with a channel.
func Record(ctx context.Context, db sqlx.ExecerContext, info sms.Info) error {
	_, err := db.ExecContext(ctx, `
		INSERT INTO channels (name, rate, price, sandbox) VALUES ($1, $2, $3, $4)
		ON CONFLICT (name) DO UPDATE SET rate = $2, price = $3, sandbox = $4, started_at = now()`,
		info.Name, info.Rate, info.Price, info.Sandbox)
	return err
}

// OnSandbox reports whether the worker that started last is on the sandbox. It
// returns nil when none has ever started.
func OnSandbox(ctx context.Context, db sqlx.QueryerContext) (sandbox *bool, err error) {
	err = sqlx.GetContext(ctx, db, &sandbox, `SELECT (SELECT sandbox FROM channels ORDER BY started_at DESC LIMIT 1)`)
	return sandbox, err
}
