package cli

import (
	"context"
	"errors"

	"github.com/volley/volley/internal/housekeeping"

	"github.com/jmoiron/sqlx"
	"github.com/spf13/cobra"

	"github.com/volley/volley/db/migrations"
	"github.com/volley/volley/internal/access"
	"github.com/volley/volley/internal/postgres"
)

// databaseCommand makes a command that works directly on the database.
func (a *app) databaseCommand(use, short string, arguments int, run func(context.Context, *sqlx.DB, []string) error) *cobra.Command {
	var address string
	cmd := command(use, short, arguments, arguments, func(ctx context.Context, args []string) error {
		if address == "" {
			address = a.setting("VOLLEY_DATABASE_URL")
		}
		if address == "" {
			return errors.New("set VOLLEY_DATABASE_URL, or give --database-url")
		}
		db, err := postgres.OpenUnhurried(ctx, address)
		if err != nil {
			return err
		}
		defer db.Close()
		return run(ctx, db, args)
	})
	cmd.Flags().StringVar(&address, "database-url", "", "the database (default: VOLLEY_DATABASE_URL)")
	return cmd
}

func (a *app) migrateCommand() *cobra.Command {
	var restored bool
	cmd := a.databaseCommand("migrate", "Bring the database up to date", 0, func(ctx context.Context, db *sqlx.DB, _ []string) (err error) {
		var done struct {
			Applied int `json:"applied"`
			*housekeeping.Restored
		}
		if done.Applied, err = migrations.Apply(ctx, db.DB, migrations.All()...); err == nil && restored {
			done.Restored = new(housekeeping.Restored)
			*done.Restored, err = housekeeping.AfterRestore(ctx, db)
		}
		if err != nil {
			return err
		}
		return a.show(done, func() {
			if a.say("The database is up to date; %d migrations were applied.", done.Applied); restored {
				a.say("%d messages are now unknown, and the due times of %d schedules are missed.", done.Unknown, done.Schedules)
				for _, id := range done.Batches {
					a.say("  batch %s", id)
				}
				a.say("Before a worker starts, redo the opt-outs, bans and cancels since the backup: see docs/runbook.md.")
			}
		})
	})
	cmd.Flags().BoolVar(&restored, "restored", false, "after restoring a backup, and before any role starts: send nothing that may have been sent since")
	return cmd
}

func (a *app) operatorCommand() *cobra.Command {
	create := a.databaseCommand("create NAME", "Print a new key for an operator, who is added if need be", 1,
		func(ctx context.Context, db *sqlx.DB, args []string) error {
			if err := migrations.Check(ctx, db.DB, migrations.All()...); err != nil {
				return err
			}
			var key access.NewKey
			err := postgres.InTx(ctx, db, func(tx *sqlx.Tx) (err error) {
				key, err = access.IssueToOperator(ctx, tx, args[0])
				return err
			})
			if err != nil {
				return err
			}
			return a.showNewKey(key)
		})
	return group("operator", "Make a deployment's first key, directly on the database", create)
}
