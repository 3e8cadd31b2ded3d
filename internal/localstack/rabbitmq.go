package localstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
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
	return RabbitMQWith("")(ctx, dir, password)
}

// RabbitMQWith returns a [Starter] for a node with further lines of configuration.
func RabbitMQWith(config string) Starter {
	return func(ctx context.Context, dir, password string) (*Server, error) {
		return start(ctx, dir, 3, func(server *Server, ports []int) error {
			node := rabbitNode{name: "volley", home: dir, config: config, mapperPort: ports[2]}
			if err := server.spawnMapper(dir, node.mapperPort); err != nil {
				return err
			}
			return node.launch(server, dir, password, ports)
		}, PingRabbitMQ)
	}
}

// RabbitMQCluster starts a port mapper in home, and returns it with a [Starter] for each node
// that shares it. The first time, start the nodes in their order.
func RabbitMQCluster(ctx context.Context, home string, size int) (mapper *Server, nodes []Starter, err error) {
	var mapperPort int
	mapper, err = start(ctx, home, 1, func(server *Server, ports []int) error {
		mapperPort = ports[0]
		return server.spawnMapper(home, mapperPort)
	}, func(context.Context, string) error { return nil }) // it listens long before a node asks
	config := []byte("cluster_formation.peer_discovery_backend = classic_config\n")
	for i := 1; i <= size; i++ {
		config = fmt.Appendf(config, "cluster_formation.classic_config.nodes.%d = volley%[1]d@localhost\n", i)
		node := rabbitNode{name: fmt.Sprint("volley", i), home: home, config: string(config), mapperPort: mapperPort}
		nodes = append(nodes, func(ctx context.Context, dir, password string) (*Server, error) {
			return start(ctx, dir, 2, func(server *Server, ports []int) error { return node.launch(server, dir, password, ports) }, PingRabbitMQ)
		})
	}
	return mapper, nodes, err
}

func (s *Server) spawnMapper(dir string, port int) error {
	epmd, err := find("epmd")
	if err != nil {
		return err
	}
	return s.spawn(command(epmd, "-address", "127.0.0.1", "-port", strconv.Itoa(port)), dir, syscall.SIGKILL)
}

type rabbitNode struct {
	// home holds the cookie by which nodes know each other.
	name, home, config string
	mapperPort         int
}

func (n rabbitNode) launch(server *Server, dir, password string, ports []int) error {
	rabbit, err := find("rabbitmq-server")
	if err != nil {
		return err
	}
	config, plugins := filepath.Join(dir, "rabbitmq.conf"), filepath.Join(dir, "enabled_plugins")
	err = errors.Join(
		os.WriteFile(config, fmt.Appendf(nil, rabbitConfig+"%s", loopback(ports[0]), password, n.config), 0o600),
		os.WriteFile(plugins, []byte("[].\n"), 0o600))
	if err != nil {
		return err
	}
	server.URL = fmt.Sprintf("amqp://volley:%s@%s/", password, loopback(ports[0]))

	inNode := func(program string, args ...string) *exec.Cmd {
		cmd := command(program, args...)
		cmd.Dir = dir
		cmd.Env = append(cmd.Env,
			"HOME="+n.home,
			"ERL_EPMD_ADDRESS=127.0.0.1",
			"ERL_EPMD_PORT="+strconv.Itoa(n.mapperPort),
			"RABBITMQ_NODENAME="+n.name+"@localhost",
			"RABBITMQ_DIST_PORT="+strconv.Itoa(ports[1]),
			"RABBITMQ_CONFIG_FILE="+config,
			"RABBITMQ_ADVANCED_CONFIG_FILE="+filepath.Join(dir, "advanced.config"),
			"RABBITMQ_CONF_ENV_FILE="+filepath.Join(dir, "rabbitmq-env.conf"),
			"RABBITMQ_ENABLED_PLUGINS_FILE="+plugins,
			"RABBITMQ_MNESIA_BASE="+filepath.Join(dir, "data"),
			"RABBITMQ_LOG_BASE="+filepath.Join(dir, "log"),
			"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+erlangFlags,
			"RABBITMQ_CTL_ERL_ARGS="+erlangFlags,
			// With this the start script becomes the node, instead of standing between it and our signals.
			"RABBITMQ_ALLOW_INPUT=1",
		)
		return cmd
	}
	server.control = func(args ...string) *exec.Cmd {
		return inNode(filepath.Join(filepath.Dir(rabbit), "rabbitmqctl"), args...)
	}
	return server.spawn(inNode(rabbit), dir, syscall.SIGTERM)
}

// Control runs rabbitmqctl on a RabbitMQ node.
func (s *Server) Control(args ...string) error {
	if output, err := s.control(args...).CombinedOutput(); err != nil {
		return fmt.Errorf("rabbitmqctl: %w:\n%s", err, output)
	}
	return nil
}
