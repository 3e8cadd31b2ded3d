package localstack

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// StartRedis is a [Starter]. The server saves its counts when it is stopped.
func StartRedis(ctx context.Context, dir, password string) (*Server, error) {
	return RedisWith("save 3600 1\n")(ctx, dir, password)
}

// RedisWith returns a [Starter] for a server with further lines of configuration
// and further arguments, as for a member of a cluster or a sentinel.
func RedisWith(config string, args ...string) Starter {
	return func(ctx context.Context, dir, password string) (*Server, error) {
		program, err := find("redis-server")
		if err != nil {
			return nil, err
		}
		return start(ctx, dir, 1, func(server *Server, ports []int) error {
			port, path := ports[0], filepath.Join(dir, "redis.conf")
			text := fmt.Appendf(nil, "bind 127.0.0.1\nport %d\nrequirepass %s\n%s", port, password, config)
			if err := os.WriteFile(path, text, 0o600); err != nil {
				return err
			}
			server.URL = fmt.Sprintf("redis://:%s@%s", password, loopback(port))
			cmd := command(program, append([]string{path}, args...)...)
			cmd.Dir = dir
			return server.spawn(cmd, dir, syscall.SIGTERM)
		}, PingRedis)
	}
}
