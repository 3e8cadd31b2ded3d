// Package testenv gives tests real PostgreSQL, Redis and RabbitMQ servers. They
// are private child processes or, where the programs are not installed or
// VOLLEY_TEST_SERVERS=docker, containers. A server that cannot be had fails the test.
package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/localstack"
	"github.com/volley/volley/internal/redisclient"
)

type kind struct {
	local     localstack.Starter
	container container
}

func (k kind) start() (url string, stop func(), err error) {
	password := rand.Text()
	if os.Getenv("VOLLEY_TEST_SERVERS") == "docker" {
		return k.container.start(password)
	}
	dir, err := os.MkdirTemp("", "volley-test-")
	if err != nil {
		return "", nil, err
	}
	server, err := k.local(context.Background(), dir, password)
	if err == nil {
		return server.URL, func() { server.Stop(); _ = os.RemoveAll(dir) }, nil
	}
	_ = os.RemoveAll(dir)
	if !errors.Is(err, localstack.ErrNotInstalled) {
		return "", nil, err
	}
	url, stop, dockerErr := k.container.start(password)
	if dockerErr != nil {
		return "", nil, errors.Join(err, dockerErr)
	}
	return url, stop, nil
}

// shared is a server that starts with the first test that needs it, and serves
// the rest of the package.
type shared struct {
	kind
	once sync.Once
	url  string
	stop func()
	err  error
}

var (
	postgres = &shared{kind: kind{localstack.StartPostgres, postgresContainer}}
	rabbitMQ = &shared{kind: kind{localstack.StartRabbitMQ, rabbitContainer}}
)

func (s *shared) get(t testing.TB) string {
	t.Helper()
	s.once.Do(func() { s.url, s.stop, s.err = s.start() })
	if s.err != nil {
		t.Fatal(s.err)
	}
	return s.url
}

// Main runs a package's tests and then stops its servers. Call it from TestMain.
func Main(m *testing.M) {
	m.Run()
	for _, server := range []*shared{postgres, rabbitMQ} {
		if server.stop != nil {
			server.stop()
		}
	}
}

// RabbitMQ returns the broker's URL, and a queue prefix that is the test's own.
func RabbitMQ(t testing.TB) (url, prefix string) {
	t.Helper()
	return rabbitMQ.get(t), uniqueName()
}

// DeleteQueue removes a queue, by its full name, with all that it holds.
func DeleteQueue(t testing.TB, url, name string) {
	t.Helper()
	connection, err := amqp.Dial(url)
	Check(t, err)
	defer connection.Close()
	channel, err := connection.Channel()
	Check(t, err)
	_, err = channel.QueueDelete(name, false, false, false)
	Check(t, err)
}

// Redis returns the URL of a server that is the test's own.
func Redis(t testing.TB) string {
	t.Helper()
	url, stop, err := kind{localstack.StartRedis, redisContainer}.start()
	Check(t, err)
	t.Cleanup(stop)
	return url
}

// RedisClient returns a client for url that is set up as Volley's own are.
func RedisClient(t testing.TB, url string) redis.UniversalClient {
	t.Helper()
	client, err := redisclient.Open(url)
	Check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func uniqueName() string { return "test_" + strings.ToLower(rand.Text()) }

// Logger writes to the test's output.
func Logger(t testing.TB) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Patience is how long a test waits for something that should happen. It is
// generous because it only matters to a test that fails.
const Patience = 90 * time.Second

// Eventually waits until done returns true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Receive waits for a value from a channel.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatal(fmt.Errorf("gave up waiting for a %T", value))
	}
	return value
}

// Go runs a loop until the test ends or stop is called; stop waits for its return.
func Go(t testing.TB, loop func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { loop(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}
