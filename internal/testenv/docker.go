package testenv

import (
	"context"
	"fmt"

	"github.com/ory/dockertest/v3"
	"github.com/ory/dockertest/v3/docker"

	"github.com/volley/volley/internal/localstack"
)

// containerLife ends a container that a killed test run left behind, in seconds.
const containerLife = 30 * 60

type container struct {
	port    string
	url     string // a format for the password and the address
	options func(password string) dockertest.RunOptions
	ping    localstack.Ping
}

var (
	postgresContainer = container{
		port: "5432/tcp", url: "postgres://volley:%s@%s/postgres?sslmode=disable", ping: localstack.PingPostgres,
		options: func(password string) dockertest.RunOptions {
			return dockertest.RunOptions{
				Repository: "postgres", Tag: "17-alpine",
				Env: []string{"POSTGRES_USER=volley", "POSTGRES_PASSWORD=" + password},
				Cmd: []string{"postgres", "-c", "max_connections=300"},
			}
		},
	}
	redisContainer = container{
		port: "6379/tcp", url: "redis://:%s@%s", ping: localstack.PingRedis,
		options: func(password string) dockertest.RunOptions {
			return dockertest.RunOptions{Repository: "redis", Tag: "7-alpine", Cmd: []string{"redis-server", "--requirepass", password}}
		},
	}
	rabbitContainer = container{
		port: "5672/tcp", url: "amqp://volley:%s@%s/", ping: localstack.PingRabbitMQ,
		options: func(password string) dockertest.RunOptions {
			return dockertest.RunOptions{
				Repository: "rabbitmq", Tag: "4-alpine",
				Env: []string{"RABBITMQ_DEFAULT_USER=volley", "RABBITMQ_DEFAULT_PASS=" + password},
			}
		},
	}
)

func (c container) start(password string) (url string, stop func(), err error) {
	pool, err := dockertest.NewPool("")
	if err == nil {
		err = pool.Client.Ping()
	}
	if err != nil {
		return "", nil, fmt.Errorf("no Docker engine answers: %w", err)
	}
	pool.MaxWait = Patience

	options := c.options(password)
	options.PortBindings = map[docker.Port][]docker.PortBinding{docker.Port(c.port): {{HostIP: "127.0.0.1"}}}
	resource, err := pool.RunWithOptions(&options, func(host *docker.HostConfig) {
		host.AutoRemove = true
		host.PublishAllPorts = false // those would be on every interface
	})
	if err != nil {
		return "", nil, fmt.Errorf("run %s: %w", options.Repository, err)
	}
	stop = func() { _ = pool.Purge(resource) }
	_ = resource.Expire(containerLife)

	url = fmt.Sprintf(c.url, password, "127.0.0.1:"+resource.GetPort(c.port))
	if err := pool.Retry(func() error { return c.ping(context.Background(), url) }); err != nil {
		stop()
		return "", nil, fmt.Errorf("wait for %s: %w", options.Repository, err)
	}
	return url, stop, nil
}
