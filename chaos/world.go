package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/volley/volley/internal/fakemodel"
	"github.com/volley/volley/internal/faultlink"
	"github.com/volley/volley/internal/fleet"
	"github.com/volley/volley/internal/localstack"
	"github.com/volley/volley/internal/pause"
)

// The parts of a deployment that a fault can hit.
const (
	api, scheduler, worker = "api", "scheduler", "worker"
	postgres, rabbit       = "postgres", "rabbitmq"
	redis, smsc, model     = "redis", "carrier", "model"
)

const (
	// Each side has one of each role, and links of its own to the servers.
	sides  = 2
	window = 100
)

// world is a deployment, with its servers, a carrier and a model.
type world struct {
	options
	dir, password string
	servers       map[string][]*server
	roles         map[string][]*role
	links         [sides]map[string][]*faultlink.Link
	carrier       *carrier
	model         *fakemodel.Server
	// lost, if set, is a server that is down until work has moved again.
	lost        *server
	operatorKey string
	closers     []func()
}

// newWorld returns what it has started even when it fails, so that it can be closed.
func newWorld(ctx context.Context, o options) (w *world, err error) {
	w = &world{options: o, password: rand.Text(), servers: map[string][]*server{}, roles: map[string][]*role{}}
	if w.dir, err = os.MkdirTemp("", "volley-chaos-"); err != nil {
		return w, err
	}
	w.closers = append(w.closers, func() { _ = os.RemoveAll(w.dir) })
	if w.carrier, err = startCarrier(o.rate); err != nil {
		return w, err
	}
	w.model = fakemodel.Start(soundCopy)
	w.closers = append(w.closers, w.carrier.close, w.model.Close)
	if err := w.startServers(ctx); err != nil {
		return w, err
	}

	setUp := fleet.Fleet{Bin: o.bin, Settings: []string{"VOLLEY_DATABASE_URL=" + w.servers[postgres][0].URL}}
	if _, err := setUp.Volley("migrate"); err != nil {
		return w, err
	}
	key, err := setUp.Volley("operator", "create", "chaos")
	w.operatorKey = strings.TrimSpace(key)
	for side := 0; side < sides && err == nil; side++ {
		err = w.startSide(ctx, side)
	}
	return w, err
}

func (w *world) close() {
	for _, closer := range slices.Backward(w.closers) {
		closer()
	}
}

func (w *world) startServers(ctx context.Context) error {
	starters := map[string][]localstack.Starter{
		postgres: {localstack.StartPostgres}, rabbit: {localstack.StartRabbitMQ}, redis: slices.Repeat([]localstack.Starter{localstack.StartRedis}, 3),
	}
	if w.brokers > 1 {
		mapper, nodes, err := localstack.RabbitMQCluster(ctx, filepath.Join(w.dir, "cluster"), w.brokers)
		if err != nil {
			return err
		}
		starters[rabbit], w.closers = nodes, append(w.closers, mapper.Stop)
	}
	for kind, nodes := range starters {
		for i, starter := range nodes {
			s := &server{starter: starter, dir: filepath.Join(w.dir, fmt.Sprint(kind, i)), password: w.password}
			if err := s.start(ctx); err != nil {
				return err
			}
			w.servers[kind], w.closers = append(w.servers[kind], s), append(w.closers, func() { s.end(syscall.SIGQUIT) })
		}
	}
	if w.brokers > 1 {
		return w.servers[rabbit][0].Control("await_online_nodes", strconv.Itoa(w.brokers), "--timeout", "60")
	}
	return nil
}

func (w *world) startSide(ctx context.Context, side int) error {
	// The timeout is what bounds the wait for answers that a hung carrier never gives.
	direct := map[string][]string{smsc: {w.carrier.URL(fmt.Sprintf("name=smsc&from=10690001&rate=%d&window=%d&timeout=10s", w.rate, window))}}
	for kind, nodes := range w.servers {
		for _, s := range nodes {
			direct[kind] = append(direct[kind], s.URL)
		}
	}
	w.links[side] = map[string][]*faultlink.Link{}
	linked := map[string]string{}
	for kind, addresses := range direct {
		for _, address := range addresses {
			link, err := faultlink.Open(address)
			if err != nil {
				return err
			}
			w.links[side][kind], w.closers = append(w.links[side][kind], link), append(w.closers, link.Cut)
			linked[kind] = strings.TrimSpace(linked[kind] + " " + link.URL)
		}
	}
	programs := fleet.Fleet{Bin: w.bin, Settings: []string{
		"VOLLEY_DATABASE_URL=" + linked[postgres], "VOLLEY_AMQP_URL=" + linked[rabbit], "VOLLEY_CHANNELS=" + linked[smsc],
		"VOLLEY_REDIS_URL=" + w.links[side][redis][0].URL, "VOLLEY_LOCK_REDIS_URLS=" + linked[redis],
		"VOLLEY_AI_BACKENDS=" + w.model.BackendURL("chaos") + "&timeout=10s", "VOLLEY_RETRY_DELAYS=1s,2s,3s",
	}}
	for _, name := range []string{worker, scheduler, api} {
		r := &role{name: name, programs: programs}
		var err error
		if r.listen, err = localstack.FreeAddress(); err == nil {
			r.ops, err = localstack.FreeAddress()
		}
		if err == nil {
			err = r.start(ctx)
		}
		if err != nil {
			return err
		}
		w.roles[name], w.closers = append(w.roles[name], r), append(w.closers, func() { r.Stop(syscall.SIGKILL); w.keepLog(r, side) })
	}
	return nil
}

func (w *world) keepLog(r *role, side int) {
	if w.logs == "" {
		return
	}
	if err := os.WriteFile(filepath.Join(w.logs, fmt.Sprint(r.name, side, ".log")), []byte(r.wholeLog()), 0o600); err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
	}
}

// server is one that can be started again, at its address.
type server struct {
	*localstack.Server
	starter       localstack.Starter
	dir, password string
}

func (s *server) start(ctx context.Context) error {
	started, err := s.starter(ctx, s.dir, s.password)
	if err == nil {
		s.Server = started
	}
	return err
}

func (s *server) end(signal syscall.Signal) {
	_ = s.Signal(signal)
	s.Stop()
}

// role is a place in the fleet, and the process that now fills it.
type role struct {
	*fleet.Process
	name, listen, ops string
	programs          fleet.Fleet
	pastLogs          strings.Builder
}

// start tries again as a supervisor would, since a role exits at its start without PostgreSQL.
func (r *role) start(ctx context.Context) error {
	for deadline := time.Now().Add(2 * time.Minute); ; {
		started, err := r.programs.Start(r.name, "VOLLEY_LISTEN="+r.listen, "VOLLEY_OPS_LISTEN="+r.ops)
		if err == nil {
			if r.Process != nil {
				r.pastLogs.WriteString(r.Log())
			}
			r.Process = started
			return nil
		} else if time.Now().After(deadline) || pause.For(ctx, 500*time.Millisecond) != nil {
			return err
		}
	}
}

func (r *role) wholeLog() string { return r.pastLogs.String() + r.Log() }

// checkAlive fails for a role that has ended by itself, or in which the race detector has found something.
func (w *world) checkAlive() error {
	for _, roles := range w.roles {
		for _, r := range roles {
			log := r.wholeLog()
			if _, race, found := strings.Cut(log, "DATA RACE"); found {
				return fmt.Errorf("%s has a data race:%.8000s", r.name, race)
			} else if r.Exited() {
				return fmt.Errorf("%s has crashed:\n%s", r.name, log[max(0, len(log)-8000):])
			}
		}
	}
	return nil
}
