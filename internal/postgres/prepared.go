package postgres

import (
	"context"
	"database/sql/driver"
	"fmt"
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
		return nil, err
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
			return nil, err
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
	return prepared.ExecContext(ctx, args)
}

func (c *preparingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	prepared, err := c.statement(ctx, query)
	if err != nil {
		return nil, err
	}
	return prepared.QueryContext(ctx, args)
}
