// Package migrations holds the database schema as two sequences of numbered SQL
// files: the job framework's tables, and the SMS service's.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"

	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
)

//go:embed jobs/*.sql service/*.sql
var files embed.FS

// Sequence is a set of tables with a version of its own.
type Sequence string

const (
	// Jobs is all that the packages jobs and outbox need.
	Jobs Sequence = "jobs"
	// Service is the rest of Volley.
	Service Sequence = "service"
)

// All returns every sequence, in the order in which they apply.
func All() []Sequence { return []Sequence{Jobs, Service} }

// ErrPending means that the database is older than this program.
var ErrPending = errors.New("the database needs migrating: run `volley migrate`")

func (s Sequence) versionTable() string { return "volley_" + string(s) + "_version" }

func (s Sequence) provider(db *sql.DB) (*goose.Provider, error) {
	folder, err := fs.Sub(files, string(s))
	if err != nil {
		return nil, err
	}
	// Asks each second for up to an hour, since another node's migration may be long.
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 3600))
	if err != nil {
		return nil, err
	}
	return goose.NewProvider(goose.DialectPostgres, db, folder,
		goose.WithTableName(s.versionTable()), goose.WithSessionLocker(locker), goose.WithDisableGlobalRegistry(true))
}

// Apply brings the sequences up to date, and returns how many files that took.
// Many nodes may call it at once.
func Apply(ctx context.Context, db *sql.DB, sequences ...Sequence) (applied int, err error) {
	for _, sequence := range sequences {
		provider, err := sequence.provider(db)
		if err != nil {
			return applied, err
		}
		// Unlike Up, this takes the lock before it creates the version table.
		if _, err := provider.Status(ctx); err != nil {
			return applied, fmt.Errorf("migrate %s: %w", sequence, err)
		}
		results, err := provider.Up(ctx)
		if err != nil {
			return applied, fmt.Errorf("migrate %s: %w", sequence, err)
		}
		applied += len(results)
	}
	return applied, nil
}

// Check returns [ErrPending] unless the sequences are up to date. It changes nothing.
func Check(ctx context.Context, db *sql.DB, sequences ...Sequence) error {
	for _, sequence := range sequences {
		provider, err := sequence.provider(db)
		if err != nil {
			return err
		}
		var version int64
		err = db.QueryRowContext(ctx, `SELECT max(version_id) FROM `+sequence.versionTable()).Scan(&version)
		if err != nil && pq.As(err, pqerror.UndefinedTable) == nil {
			return fmt.Errorf("read the schema version: %w", err)
		}
		if sources := provider.ListSources(); version < sources[len(sources)-1].Version {
			return ErrPending
		}
	}
	return nil
}
