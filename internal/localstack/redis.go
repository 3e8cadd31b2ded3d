package localstack

import (
	"context"
	"fmt"
	"strings"
	"syscall"
)

// StartRedis is a [Starter]. The server saves its counts when it is stopped.
func StartRedis(ctx context.Context, dir, password string) (*Server, error) {
	program, err := find("redis-server")
	if err != nil {
		return nil, err
	}
	return start(ctx, dir, func(server *Server) error {
		port, err := freePort()
		if err != nil {
			return err
		}
		server.URL = fmt.Sprintf("redis://:%s@%s", password, loopback(port))
		// On standard input, the password stays out of the process list.
		cmd := command(program, "-")
		cmd.Dir = dir
		cmd.Stdin = strings.NewReader(fmt.Sprintf("bind 127.0.0.1\nport %d\nrequirepass %s\nsave 3600 1\n", port, password))
		return server.spawn(cmd, dir, syscall.SIGTERM)
	}, PingRedis)
}
