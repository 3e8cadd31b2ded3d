package main

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/jmoiron/sqlx"
	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/postgres"
)

// database is a new, empty one on the shared server, so that no run inherits another's rows.
type database struct {
	admin     *sqlx.DB
	name, url string
}

func (b *bench) flushRedis(ctx context.Context) error {
	options, err := redis.ParseURL(b.stack.Redis[0].URL)
	if err != nil {
		return err
	}
	options.ReadTimeout = runTimeout
	client := redis.NewClient(options)
	return errors.Join(client.FlushAll(ctx).Err(), client.Close())
}

func (b *bench) newDatabase(ctx context.Context) (*database, error) {
	if err := b.flushRedis(ctx); err != nil {
		return nil, err
	}
	admin, err := postgres.OpenUnhurried(ctx, b.stack.Postgres.URL)
	if err != nil {
		return nil, err
	}
	name := "bench_" + strings.ToLower(rand.Text())
	_, err = admin.ExecContext(ctx, "CREATE DATABASE "+name)
	return &database{admin: admin, name: name, url: strings.Replace(b.stack.Postgres.URL, "/postgres?", "/"+name+"?", 1)}, err
}

// settle writes out what earlier work left in memory, and returns the database's size.
func (d *database) settle(ctx context.Context) (size int, err error) {
	if _, err := d.admin.ExecContext(ctx, "CHECKPOINT"); err != nil {
		return 0, err
	}
	err = d.admin.GetContext(ctx, &size, "SELECT pg_database_size($1)", d.name)
	return size, err
}

func (d *database) drop() {
	_, _ = d.admin.Exec("DROP DATABASE " + d.name + " WITH (FORCE)")
	_ = d.admin.Close()
}
