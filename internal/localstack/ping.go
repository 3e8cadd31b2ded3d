package localstack

import (
	"context"
	"database/sql"
	"net"
	"time"

	"github.com/lib/pq"
	"github.com/redis/go-redis/v9"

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
	options, err := redis.ParseURL(url)
	if err != nil {
		return err
	}
	// The client would log each refused connection.
	conn, err := net.DialTimeout("tcp", options.Addr, time.Second)
	if err != nil {
		return err
	}
	_ = conn.Close()
	client := redis.NewClient(options)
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
