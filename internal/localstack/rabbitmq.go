package localstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

const rabbitConfig = `listeners.tcp.default = %s
default_user = volley
default_pass = %s
log.console = true
log.file = false
`

// erlangFlags keep the node on loopback, and stop it from spinning on cores
// that the other servers need.
const erlangFlags = "-noinput -start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none"

// StartRabbitMQ is a [Starter]. The node has a port mapper of its own, so it
// meets no other node on the machine.
func StartRabbitMQ(ctx context.Context, dir, password string) (*Server, error) {
	rabbit, err := find("rabbitmq-server")
	if err != nil {
		return nil, err
	}
	epmd, err := find("epmd")
	if err != nil {
		return nil, err
	}
	return start(ctx, dir, func(server *Server) error {
		amqpPort, amqpErr := freePort()
		nodePort, nodeErr := freePort()
		mapperPort, mapperErr := freePort()
		config, plugins := filepath.Join(dir, "rabbitmq.conf"), filepath.Join(dir, "enabled_plugins")
		err := errors.Join(amqpErr, nodeErr, mapperErr,
			os.WriteFile(config, fmt.Appendf(nil, rabbitConfig, loopback(amqpPort), password), 0o600),
			os.WriteFile(plugins, []byte("[].\n"), 0o600))
		if err != nil {
			return err
		}
		server.URL = fmt.Sprintf("amqp://volley:%s@%s/", password, loopback(amqpPort))

		mapper := command(epmd, "-address", "127.0.0.1", "-port", strconv.Itoa(mapperPort))
		if err := server.spawn(mapper, dir, syscall.SIGKILL); err != nil {
			return err
		}
		cmd := command(rabbit)
		cmd.Dir = dir
		cmd.Env = append(cmd.Env,
			"HOME="+dir,
			"ERL_EPMD_ADDRESS=127.0.0.1",
			"ERL_EPMD_PORT="+strconv.Itoa(mapperPort),
			"RABBITMQ_NODENAME=volley@localhost",
			"RABBITMQ_DIST_PORT="+strconv.Itoa(nodePort),
			"RABBITMQ_CONFIG_FILE="+config,
			"RABBITMQ_ADVANCED_CONFIG_FILE="+filepath.Join(dir, "advanced.config"),
			"RABBITMQ_CONF_ENV_FILE="+filepath.Join(dir, "rabbitmq-env.conf"),
			"RABBITMQ_ENABLED_PLUGINS_FILE="+plugins,
			"RABBITMQ_MNESIA_BASE="+filepath.Join(dir, "data"),
			"RABBITMQ_LOG_BASE="+filepath.Join(dir, "log"),
			"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+erlangFlags,
			// With this the start script becomes the node, instead of standing between it and our signals.
			"RABBITMQ_ALLOW_INPUT=1",
		)
		return server.spawn(cmd, dir, syscall.SIGTERM)
	}, PingRabbitMQ)
}
