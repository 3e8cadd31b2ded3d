package localstack

import (
	"context"
	"database/sql"

	"github.com/lib/pq"

	"github.com/volley/volley/internal/redisclient"
	"github.com/volley/volley/queue"
)

// Ping returns nil when the server at url takes its password and answers.
type Ping func(ctx context.Context, url string) error

// PingPostgres is a [Ping].
func PingPostgres(ctx context.Context, url string) error {
	connector, err := pq.NewConnector(url + "&connect_timeout=5")
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	return db.PingContext(ctx)
}

// PingRedis is a [Ping].
func PingRedis(ctx context.Context, url string) error {
	client, err := redisclient.Open(url)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Ping(ctx).Err()
}

// PingRabbitMQ is a [Ping].
func PingRabbitMQ(ctx context.Context, url string) error {
	broker, err := queue.New(queue.Config{URL: url})
	if err != nil {
		return err
	}
	defer broker.Close()
	return broker.Ping(ctx)
}
