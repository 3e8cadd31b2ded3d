package testenv

import (
	"context"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/db/migrations"
	database "github.com/volley/volley/internal/postgres"
)

// EmptyDatabase returns the URL of a database that is the test's own.
func EmptyDatabase(t testing.TB) string {
	t.Helper()
	server, name := postgres.get(t), uniqueName()
	admin, err := database.OpenUnhurried(context.Background(), server)
	Check(t, err)
	defer admin.Close()
	_, err = admin.Exec("CREATE DATABASE " + name)
	Check(t, err)
	return strings.Replace(server, "/postgres?", "/"+name+"?", 1)
}

// Database returns a migrated database that is the test's own, and its URL.
func Database(t testing.TB) (*sqlx.DB, string) {
	t.Helper()
	url := EmptyDatabase(t)
	migrator, err := database.OpenUnhurried(context.Background(), url)
	Check(t, err)
	defer migrator.Close()
	_, err = migrations.Apply(context.Background(), migrator.DB, migrations.All()...)
	Check(t, err)

	db, err := database.Open(context.Background(), url)
	Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db, url
}

// Count returns the number that a query selects.
func Count(t testing.TB, db *sqlx.DB, query string, args ...any) (count int) {
	t.Helper()
	Check(t, db.Get(&count, query, args...))
	return count
}
