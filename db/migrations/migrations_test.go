package migrations_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/volley/volley/db/migrations"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestManyNodesMigrateAtOnceAndTheFrameworkStandsAlone(t *testing.T) {
	db, err := postgres.OpenUnhurried(t.Context(), testenv.EmptyDatabase(t))
	testenv.Check(t, err)
	defer db.Close()

	for _, sequence := range migrations.All() {
		if err := migrations.Check(t.Context(), db.DB, sequence); !errors.Is(err, migrations.ErrPending) {
			t.Fatalf("before %s: %v", sequence, err)
		}
		var nodes errgroup.Group
		var appliers atomic.Int32
		for range 3 {
			nodes.Go(func() error {
				applied, err := migrations.Apply(t.Context(), db.DB, sequence)
				appliers.Add(int32(min(applied, 1)))
				return err
			})
		}
		testenv.Check(t, errors.Join(nodes.Wait(), migrations.Check(t.Context(), db.DB, sequence)))
		if appliers.Load() != 1 {
			t.Errorf("%d nodes applied %s", appliers.Load(), sequence)
		}
	}
}
