package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/volley/volley/internal/telemetry"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/localstack"
)

// dev is a whole deployment on this machine.
type dev struct {
	dir, listen  string
	servicesOnly bool
	// environ holds the roles' own settings, such as their channels.
	environ []string
}

func (a *app) devCommand() *cobra.Command {
	d := dev{environ: a.environ}
	cmd := command("dev", "Run Volley and its servers on this machine", 0, 0, func(ctx context.Context, _ []string) error {
		stopTracing, err := telemetry.StartTracing(ctx, "volley-dev")
		if err != nil {
			return err
		}
		defer stopTracing()
		err = a.runDev(ctx, d, func(ctx context.Context, settings []string) error {
			session := &app{environ: settings}
			if d.servicesOnly {
				a.say("The servers are ready. No role is running.")
			} else {
				a.say("Volley is ready at %s.", session.setting("VOLLEY_URL"))
				link, err := consoleLink(ctx, session.operator())
				if err != nil {
					return err
				}
				a.say("The console, logged in: %s", link)
			}
			a.say("In another terminal: source %s", filepath.Join(d.dir, "env"))
			a.say("Ctrl-C stops everything.")
			<-ctx.Done()
			return nil
		})
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	})
	cmd.Long = `Starts private PostgreSQL, RabbitMQ and Redis servers, makes a demo merchant and
runs all three roles, on the sandbox unless VOLLEY_CHANNELS is set. When all is
ready, DIR/env holds the settings and keys. Data and keys survive a restart.`
	cmd.Flags().StringVar(&d.dir, "data", ".volley", "the folder for all data")
	cmd.Flags().StringVar(&d.listen, "listen", "", "the API's address (default: "+volley.DefaultListen+", or a free port)")
	cmd.Flags().BoolVar(&d.servicesOnly, "services-only", false, "start the servers, and no role")
	return cmd
}

// runDev starts d, calls use with the settings of its env file, and stops it again.
func (a *app) runDev(ctx context.Context, d dev, use func(ctx context.Context, settings []string) error) error {
	config, err := volley.ParseConfig(d.environ)
	if err != nil {
		return err
	}
	stack, err := localstack.Open(d.dir)
	if err != nil {
		return err
	}
	defer stack.Stop()
	// Scripts wait for this file, so it is there only while it is true.
	envFile := filepath.Join(stack.Dir, "env")
	if err := os.Remove(envFile); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer os.Remove(envFile)

	a.note("Starting PostgreSQL, RabbitMQ and three Redis nodes…")
	if err := stack.Start(ctx); err != nil {
		return err
	}
	keys, err := seed(ctx, stack)
	if err != nil {
		return err
	}
	listen, err := chooseAddress(d.listen)
	if err != nil {
		return err
	}
	settings := append(stack.Settings(), "VOLLEY_URL=http://"+listen, merchantKey+"="+keys.Merchant, operatorKey+"="+keys.Operator)
	if d.servicesOnly && listen != volley.DefaultListen {
		settings = append(settings, "VOLLEY_LISTEN="+listen)
	}

	roles, ctx := errgroup.WithContext(ctx)
	ctx, stopRoles := context.WithCancel(ctx)
	defer stopRoles()
	if !d.servicesOnly {
		logger := slog.New(telemetry.WithTraces(slog.NewTextHandler(a.progress, telemetry.LogOptions(config.LogLevel))))
		err = startRoles(ctx, roles, slices.Concat([]string{"VOLLEY_PUBLIC_URL=http://" + listen}, d.environ, stack.Settings(), []string{"VOLLEY_LISTEN=" + listen}), logger)
	}
	if err == nil {
		err = writeEnv(envFile, settings)
	}
	if err == nil {
		err = use(ctx, settings)
	}
	stopRoles()
	if roleErr := roles.Wait(); roleErr != nil {
		return roleErr
	}
	return err
}

// startRoles starts the worker first, so that the API knows its channels from the first request.
func startRoles(ctx context.Context, roles *errgroup.Group, environ []string, logger *slog.Logger) error {
	config, err := volley.ParseConfig(environ)
	if err != nil {
		return err
	}
	if config.Logger = logger; len(config.Channels) == 0 {
		config.Channels = volley.URLs{"sandbox://"}
	}
	for _, run := range []func(context.Context, volley.Config) error{volley.RunWorker, volley.RunScheduler, volley.RunAPI} {
		ready, own := make(chan struct{}), config
		own.OnReady = func() { close(ready) }
		roles.Go(func() error { return run(ctx, own) })
		select {
		case <-ready:
			config.OpsListen = "" // one process, one port
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// chooseAddress returns a free address, with its port and host spelled out.
func chooseAddress(wanted string) (string, error) {
	if wanted != "" {
		return probe(wanted)
	}
	if address, err := probe(volley.DefaultListen); err == nil {
		return address, nil
	}
	return localstack.FreeAddress()
}

func probe(address string) (string, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", fmt.Errorf("--listen: %w", err)
	}
	return listener.Addr().String(), listener.Close()
}

func writeEnv(path string, settings []string) error {
	var text strings.Builder
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		fmt.Fprintf(&text, "export %s='%s'\n", name, value) // none of ours holds a quote
	}
	return writeWhole(path, []byte(text.String()))
}

// writeWhole writes a private file that nobody can see half written.
func writeWhole(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
