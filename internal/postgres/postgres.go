// Package postgres opens the database with the timeouts and the statement cache that lib/pq lacks.
package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/jmoiron/sqlx"
	"github.com/jmoiron/sqlx/reflectx"
	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"
)

const (
	connectTimeout   = 5 * time.Second
	statementTimeout = 15 * time.Second
	// silenceTimeout is longer than any statement, so it only ends a dead link.
	silenceTimeout = statementTimeout + 5*time.Second
	poolSize       = 16
	// MostConnections is a role's pool, and those on which it listens.
	MostConnections = poolSize + 2
)

// Open connects to the database. No statement may take over 15 seconds.
func Open(ctx context.Context, address string) (*sqlx.DB, error) {
	limit := fmt.Sprint(statementTimeout.Milliseconds())
	return open(ctx, address, map[string]string{
		"statement_timeout": limit,
		// A frozen process must not keep its row locks.
		"idle_in_transaction_session_timeout": limit,
		// A plan that was made while a table was nearly empty has to serve when it is full.
		"enable_seqscan": "off",
	}, func(connector *pq.Connector) driver.Connector {
		connector.Dialer(deadlineDialer{})
		return preparingConnector{connector}
	})
}

// OpenUnhurried connects without a limit on statements, for migrations.
func OpenUnhurried(ctx context.Context, address string) (*sqlx.DB, error) {
	return open(ctx, address, nil, func(connector *pq.Connector) driver.Connector { return connector })
}

func open(ctx context.Context, address string, limits map[string]string, adapt func(*pq.Connector) driver.Connector) (*sqlx.DB, error) {
	// The parsers' own errors would quote the password.
	if parsed, err := url.Parse(address); err != nil || parsed.Fragment != "" || strings.Contains(parsed.Path, "@") ||
		!strings.HasPrefix(address, "postgres://") && !strings.HasPrefix(address, "postgresql://") {
		return nil, errors.New("not an address like postgres://USER:PASSWORD@HOST:5432/DATABASE; write @, / and # in a password as %40, %2F and %23")
	}
	config, err := pq.NewConfig(address)
	if err != nil {
		return nil, fmt.Errorf("read the database address: %w", err)
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.BinaryParameters = true // bytes are not spelled in hex
	// Compiling a statement takes longer than running any of ours.
	settings := map[string]string{"jit": "off", "timezone": "UTC"}
	maps.Copy(settings, limits)
	maps.Copy(settings, config.Runtime)
	config.Runtime = settings

	connector, err := pq.NewConnectorConfig(config)
	if err != nil {
		return nil, err
	}
	db := sqlx.NewDb(sql.OpenDB(adapt(connector)), "postgres")
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	db.SetConnMaxIdleTime(5 * time.Minute)
	if err := db.PingContext(ctx); err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("connect to PostgreSQL: %w", err)
	}
	return db, nil
}

// InTx runs work in a transaction, and commits it unless work fails. After an
// error from the commit itself, the transaction may or may not have happened.
func InTx(ctx context.Context, db *sqlx.DB, work func(*sqlx.Tx) error) error {
	tx, err := db.BeginTxx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// IsOutage reports whether err is one that waiting may cure.
func IsOutage(err error) bool {
	if refused := pq.As(err); refused != nil {
		// The classes: connection; a read-only or ended transaction; rollback; resources; shutdown or timeout.
		return slices.Contains([]pqerror.Class{"08", "25", "40", "53", "57"}, refused.Code.Class())
	}
	return errors.As(err, new(net.Error)) || errors.Is(err, driver.ErrBadConn) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

var columnNames = reflectx.NewMapperFunc("db", sqlx.NameMapper)

// Wrap lets sqlx use a transaction that was begun without it.
func Wrap(tx *sql.Tx) *sqlx.Tx { return &sqlx.Tx{Tx: tx, Mapper: columnNames} }

// Int64s makes an array parameter of a type that the driver does not know.
func Int64s[T ~int64](values []T) pq.Int64Array {
	array := make(pq.Int64Array, len(values))
	for i, value := range values {
		array[i] = int64(value)
	}
	return array
}

// AllowIdling lets a transaction wait longer between statements, as while a workbook is unpacked.
// It is for one that holds no lock for which sending waits.
func AllowIdling(ctx context.Context, tx *sqlx.Tx) error {
	_, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = '5min'`)
	return err
}

// DeleteStep is the most rows that [DeleteOld] takes at once.
const DeleteStep = 5000

// DeleteOld deletes some of a table's rows whose time is older than age, and returns how many.
func DeleteOld(ctx context.Context, db sqlx.ExecerContext, table, timeColumn string, age time.Duration) (int64, error) {
	result, err := db.ExecContext(ctx, `
		DELETE FROM `+table+` WHERE ctid = ANY(ARRAY(
			SELECT ctid FROM `+table+` WHERE `+timeColumn+` < now() - make_interval(secs => $1) LIMIT $2))`, age.Seconds(), DeleteStep)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Persist repeats a write that is safe to repeat, for as long as waiting may help.
func Persist(ctx context.Context, write func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := write()
		if err != nil && !IsOutage(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(250*time.Millisecond)), backoff.WithMaxElapsedTime(0))
	return err
}

// DeleteAllOld repeats [DeleteOld] until none is left.
func DeleteAllOld(ctx context.Context, db sqlx.ExecerContext, table, timeColumn string, age time.Duration) error {
	for {
		if deleted, err := DeleteOld(ctx, db, table, timeColumn, age); err != nil || deleted < DeleteStep {
			return err
		}
	}
}
