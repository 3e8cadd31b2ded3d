package localstack

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	startTries   = 3
)

// Server is one running server.
type Server struct {
	// URL is its address, with the password.
	URL string

	processes []*process
	// control, for RabbitMQ, prepares a run of rabbitmqctl.
	control func(args ...string) *exec.Cmd
}

// Starter starts a server on the data in dir, an absolute path, and returns
// when it answers. A server keeps the password of its first start.
type Starter func(ctx context.Context, dir, password string) (*Server, error)

// Stop stops the server and waits until it has gone.
func (s *Server) Stop() {
	for _, p := range slices.Backward(s.processes) {
		p.stop()
	}
}

// Signal sends a signal to the server's main process.
func (s *Server) Signal(signal os.Signal) error {
	return s.processes[len(s.processes)-1].cmd.Process.Signal(signal)
}

var errExited = errors.New("exited while starting")

// keptPorts has those of each folder, so that a server that this process starts again keeps its address.
var keptPorts sync.Map

// start launches a server on so many ports and waits until it answers. It tries again when the
// server exits, as it does if another program took its port a moment earlier.
func start(ctx context.Context, dir string, portCount int, launch func(*Server, []int) error, ping Ping) (server *Server, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	kept, _ := keptPorts.Load(dir)
	ports, _ := kept.([]int)
	for range startTries {
		for len(ports) < portCount {
			port, err := freePort()
			if ports = append(ports, port); err != nil {
				return nil, err
			}
		}
		server = &Server{}
		if err = launch(server, ports); err == nil {
			err = server.await(ctx, ping)
		}
		if err == nil {
			keptPorts.Store(dir, ports)
			return server, nil
		}
		server.Stop()
		if ports = nil; !errors.Is(err, errExited) {
			break
		}
	}
	return nil, err
}

func (s *Server) await(ctx context.Context, ping Ping) error {
	main := s.processes[len(s.processes)-1]
	for {
		err := ping(ctx, s.URL)
		if err == nil {
			return nil
		}
		select {
		case <-main.exited:
			return main.failure(errExited)
		case <-ctx.Done():
			return main.failure(fmt.Errorf("did not answer (%w): %w", err, ctx.Err()))
		case <-time.After(25 * time.Millisecond):
		}
	}
}

var givenPorts sync.Map

// FreeAddress returns a loopback address with a port from freePort.
func FreeAddress() (string, error) {
	port, err := freePort()
	return loopback(port), err
}

// freePort returns a loopback port that nothing listens on, and that this
// process has not been given before. It lies below the range from which
// outgoing connections take theirs, so none of those takes it first.
func freePort() (int, error) {
	var err error
	for range 200 {
		port := 15000 + rand.IntN(17000)
		if _, given := givenPorts.LoadOrStore(port, true); given {
			continue
		}
		if err = tryBind(port); err == nil {
			return port, nil
		}
	}
	return 0, errors.Join(errors.New("no free loopback port"), err)
}

// tryBind does not listen: a child that is forked at this moment would keep that port taken until its exec.
func tryBind(port int) error {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	syscall.CloseOnExec(socket)
	return errors.Join(syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1),
		syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}), syscall.Close(socket))
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
