package volley

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/volley/volley/internal/httpapi"

	"github.com/volley/volley/internal/monitor"
	"github.com/volley/volley/internal/pulse"
	"github.com/volley/volley/internal/telemetry"

	"github.com/jmoiron/sqlx"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/db/migrations"
	"github.com/volley/volley/internal/live"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/policy"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/internal/redisclient"
	"github.com/volley/volley/queue"
)

// Main runs a role as a program: settings from the environment, a JSON log on
// standard error, and a drain at SIGINT or SIGTERM. A second signal ends it at once.
func Main(run func(context.Context, Config) error) {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "This program takes no arguments. Its settings are the VOLLEY_ variables in docs/settings.md.")
		os.Exit(2)
	}
	config, err := ParseConfig(os.Environ())
	slog.SetDefault(slog.New(telemetry.WithTraces(slog.NewJSONHandler(os.Stderr, telemetry.LogOptions(config.LogLevel)))))
	ctx, stopTracing := UntilSignal(), func() {}
	if err == nil {
		stopTracing, err = telemetry.StartTracing(ctx, "volley-"+filepath.Base(os.Args[0]))
	}
	if err == nil {
		err = run(ctx, config)
		stopTracing()
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		slog.Error("cannot run", "error", err)
		os.Exit(1)
	}
}

// UntilSignal returns a context that ends at the first SIGINT or SIGTERM. The
// next one has its usual effect.
func UntilSignal() context.Context {
	signalled, stopListening := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(signalled, func() { stopListening(); cancel() })
	return ctx
}

// role is what the three have in common: a database, a log, and things to close.
type role struct {
	Config
	db      *sqlx.DB
	roster  *node.Roster
	hub     *live.Hub
	pulse   pulse.Recorder
	monitor monitor.Monitor
	// counts is the limiter's Redis.
	counts    redis.UniversalClient
	lockNodes []redis.UniversalClient
	closers   []func()
}

// runRole runs body between the start and the end that all roles share.
func runRole(ctx context.Context, name node.Role, config Config, body func(*role) error) (err error) {
	config.Logger = cmp.Or(config.Logger, slog.Default()).With("role", name)
	r := &role{Config: config}
	defer func() {
		for _, closer := range slices.Backward(r.closers) {
			closer()
		}
	}()

	r.db, err = open("VOLLEY_DATABASE_URL", r.DatabaseURL, func(address string) (*sqlx.DB, error) { return postgres.Open(ctx, address) })
	if err != nil {
		return err
	}
	r.atEnd(r.db.Close)
	if err := migrations.Check(ctx, r.db.DB, migrations.All()...); err != nil {
		return err
	}
	if r.roster, err = node.Join(ctx, r.db, name); err != nil {
		return fmt.Errorf("join the roster: %w", err)
	}
	r.atEnd(r.roster.Leave)
	r.hub = live.NewHub(r.db, r.DatabaseURL, r.Logger)
	r.closers = append(r.closers, r.hub.Close)
	if err := r.openMonitor(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { r.Logger.Info("draining") })()
	if err := body(r); err != nil {
		return err
	}
	r.Logger.Info("stopped")
	return nil
}

func (r *role) atEnd(closer func() error) {
	r.closers = append(r.closers, func() {
		if err := closer(); err != nil {
			r.Logger.Warn("trouble at shutdown", "error", err)
		}
	})
}

// ready opens the operators' port, if there is one, and says that the role has started.
func (r *role) ready() error {
	if r.OpsListen != "" {
		mux := r.probes()
		mux.Handle("GET /metrics", promhttp.Handler())
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
		server, err := r.serve("VOLLEY_OPS_LISTEN", r.OpsListen, mux)
		if err != nil {
			return err
		}
		r.atEnd(server.Close)
	}
	r.startMonitor()
	r.Logger.Info("started")
	if r.OnReady != nil {
		r.OnReady()
	}
	return nil
}

// probes answers /healthz and /readyz. Only PostgreSQL decides readiness: each
// role rides out the loss of the other servers.
func (r *role) probes() *http.ServeMux {
	mux := http.NewServeMux()
	ok := func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }
	mux.HandleFunc("GET /healthz", ok)
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, request *http.Request) {
		ctx, cancel := context.WithTimeout(request.Context(), 2*time.Second)
		defer cancel()
		if r.db.PingContext(ctx) != nil {
			http.Error(w, "PostgreSQL does not answer", http.StatusServiceUnavailable)
			return
		}
		ok(w, request)
	})
	return mux
}

func (r *role) serve(setting, address string, handler http.Handler) (*http.Server, error) {
	listener, err := open(setting, address, func(address string) (net.Listener, error) { return net.Listen("tcp", address) })
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ReadTimeout: httpapi.Silence, // for a body that nobody reads; each that is read gets more
		ErrorLog:    slog.NewLogLogger(r.Logger.Handler(), slog.LevelWarn),
	}
	r.Logger.Info("listening", "address", listener.Addr().String())
	go func() { _ = server.Serve(listener) }() // ends when the server is closed
	return server, nil
}

func (r *role) openBroker() (*queue.Broker, error) {
	broker, err := open("VOLLEY_AMQP_URL", r.AMQPURL, func(address string) (*queue.Broker, error) {
		return queue.New(queue.Config{URL: address, Prefix: r.QueuePrefix, Logger: r.Logger})
	})
	if err == nil {
		r.closers, r.monitor.Servers = append(r.closers, broker.Close), append(r.monitor.Servers, monitor.Server{Name: "rabbitmq", Ping: broker.Ping})
	}
	return broker, err
}

// openRedis also has the server watched, under a name.
func (r *role) openRedis(name, setting, address string) (redis.UniversalClient, error) {
	client, err := open(setting, address, redisclient.Open)
	if err == nil {
		r.atEnd(client.Close)
		r.monitor.Servers = append(r.monitor.Servers, monitor.Server{Name: name, Redis: client, Ping: func(ctx context.Context) error { return client.Ping(ctx).Err() }})
	}
	return client, err
}

func (r *role) openPolicy(ctx context.Context) (*policy.Policy, error) {
	p, err := policy.Open(ctx, policy.Config{
		DB: r.db, Hub: r.hub, Roster: r.roster, Redis: r.counts, Pulse: &r.pulse, RedisTimeout: r.RedisTimeout, Namespace: r.QueuePrefix, Logger: r.Logger,
	})
	if err == nil {
		r.closers = append(r.closers, p.Close)
	}
	return p, err
}
