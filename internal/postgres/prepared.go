package postgres

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"

	"github.com/volley/volley/internal/telemetry"
)

// preparingConnector makes each connection plan a statement once, where planning
// would cost more than running it. The texts of Volley's statements are few and
// hold no values, so nothing needs evicting.
type preparingConnector struct{ driver.Connector }

// pqConn is all that a connection of lib/pq can do.
type pqConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

type statement interface {
	driver.StmtExecContext
	driver.StmtQueryContext
}

type preparingConn struct {
	pqConn
	statements map[string]statement
}

func (c preparingConnector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, counted(ctx, err)
	}
	full, ok := conn.(pqConn)
	if !ok {
		return nil, fmt.Errorf("%T is not a full connection", conn)
	}
	return &preparingConn{pqConn: full, statements: map[string]statement{}}, nil
}

func (c *preparingConn) statement(ctx context.Context, query string) (statement, error) {
	if c.statements[query] == nil {
		prepared, err := c.PrepareContext(ctx, query)
		if err != nil {
			return nil, counted(ctx, err)
		}
		full, ok := prepared.(statement)
		if !ok {
			return nil, fmt.Errorf("%T is not a full statement", prepared)
		}
		c.statements[query] = full
	}
	return c.statements[query], nil
}

func (c *preparingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	prepared, err := c.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	result, err := prepared.ExecContext(ctx, args)
	return result, counted(ctx, err)
}

func (c *preparingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	prepared, err := c.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	rows, err := prepared.QueryContext(ctx, args)
	return rows, counted(ctx, err)
}

var failures atomic.Int64

// Failures counts the process's statements and connections that have failed.
func Failures() int64 { return failures.Load() }

// counted leaves out a caller's own cancelling, its bad data, and what a constraint or a quota refuses.
func counted(ctx context.Context, err error) error {
	refused := pq.As(err)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) && (refused == nil || !slices.Contains([]pqerror.Class{"22", "23", "VQ"}, refused.Code.Class())) {
		failures.Add(1)
		telemetry.SQLErrors.WithLabelValues().Inc()
	}
	return err
}
