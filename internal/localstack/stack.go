// Package localstack runs PostgreSQL, Redis and RabbitMQ as private child
// processes on loopback, for `volley dev`, the demo, the tests and the
// benchmarks. They keep their data in one folder and die with their parent.
package localstack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
)

const redisNodes = 3

// Stack is a set of all the servers that Volley needs.
type Stack struct {
	// Dir is the absolute path of their folder.
	Dir      string
	Postgres *Server
	RabbitMQ *Server
	Redis    [redisNodes]*Server

	lock *os.File
}

// Open takes dir, which it creates if need be, for this process until [Stack.Stop].
func Open(dir string) (*Stack, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	lock, err := lockFolder(dir)
	if err != nil {
		return nil, err
	}
	return &Stack{Dir: dir, lock: lock}, nil
}

// Start starts the servers on the data in the folder, and waits until they answer.
func (s *Stack) Start(ctx context.Context) error {
	password, err := loadPassword(s.Dir)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	start := func(server **Server, starter Starter, folder string) {
		group.Go(func() (err error) {
			*server, err = starter(ctx, filepath.Join(s.Dir, folder), password)
			return err
		})
	}
	start(&s.Postgres, StartPostgres, "postgres")
	start(&s.RabbitMQ, StartRabbitMQ, "rabbitmq")
	for i := range s.Redis {
		start(&s.Redis[i], StartRedis, fmt.Sprintf("redis%d", i+1))
	}
	return group.Wait()
}

// Settings returns the four variables that point Volley at the stack, as NAME=value.
func (s *Stack) Settings() []string {
	var nodes []string
	for _, node := range s.Redis {
		nodes = append(nodes, node.URL)
	}
	return []string{
		"VOLLEY_DATABASE_URL=" + s.Postgres.URL,
		"VOLLEY_AMQP_URL=" + s.RabbitMQ.URL,
		"VOLLEY_REDIS_URL=" + nodes[0],
		"VOLLEY_LOCK_REDIS_URLS=" + strings.Join(nodes, " "),
	}
}

// Stop stops every server and waits until all have gone.
func (s *Stack) Stop() {
	var stopping sync.WaitGroup
	for _, server := range append(s.Redis[:], s.Postgres, s.RabbitMQ) {
		if server != nil {
			stopping.Go(server.Stop)
		}
	}
	stopping.Wait()
	_ = s.lock.Close()
}

func lockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("another Volley is using %s: stop it, or choose another folder: %w", dir, err)
	}
	return lock, nil
}

// loadPassword returns the password that keeps the machine's other users out
// of the servers, making it on the first start.
func loadPassword(dir string) (string, error) {
	path := filepath.Join(dir, "password")
	password, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		password = []byte(rand.Text())
		err = os.WriteFile(path, password, 0o600)
	}
	return string(password), err
}
