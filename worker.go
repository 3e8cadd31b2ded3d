package volley

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/ai"
	"github.com/volley/volley/ai/openai"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/dispatch"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/jobs"
	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/sandbox"
	"github.com/volley/volley/sms/smpp"
)

// RunWorker sends until ctx ends, and then drains: it hands over nothing more,
// and waits for the carrier's answers for up to the drain timeout.
func RunWorker(ctx context.Context, config Config) error {
	if len(config.Channels) == 0 {
		return errors.New("VOLLEY_CHANNELS is not set: name a carrier, or sandbox:// to send nothing")
	}
	return runRole(ctx, node.Worker, config, func(r *role) error {
		broker, err := r.openBroker()
		if err != nil {
			return err
		}
		limits, _, err := r.openPolicy(ctx)
		if err != nil {
			return err
		}
		backends, err := openEach("VOLLEY_AI_BACKENDS", r.AIBackends, openBackend)
		if err != nil {
			return err
		}
		channels, err := r.openChannels(ctx)
		if err != nil {
			return err
		}

		worker := jobs.NewWorker(r.db.DB, broker, jobs.Config{
			Queues: dispatch.Queues(), RetryDelays: r.RetryDelays, DrainTimeout: r.DrainTimeout, Logger: r.Logger,
		})
		dispatch.Register(worker, dispatch.Config{
			DB: r.db, Policy: limits, Channels: channels, Writer: copywriter.New(backends, r.Logger),
			RetryDelays: r.RetryDelays, Logger: r.Logger,
		})
		if err := r.ready(); err != nil {
			return err
		}
		worker.Run(ctx)
		return nil
	})
}

func openChannel(address string, logger *slog.Logger) (sms.Channel, error) {
	parsed, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	switch parsed.Scheme {
	case "sandbox":
		return sandbox.Open(parsed)
	case "smpp":
		return smpp.Open(parsed, logger)
	default:
		return nil, errors.New("unknown kind of channel: start it with smpp:// or sandbox://")
	}
}

func openBackend(address string) (ai.Backend, error) {
	parsed, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	switch parsed.Scheme {
	case "openai+https", "openai+http":
		return openai.Open(parsed)
	default:
		return nil, errors.New("unknown kind of back end: start it with openai+https://")
	}
}

// openEach returns what it had opened even when it fails, so that it can be closed.
func openEach[T any](setting string, addresses URLs, opener func(string) (T, error)) (all []T, err error) {
	for i, address := range addresses {
		opened, err := open(fmt.Sprintf("%s, entry %d", setting, i+1), address, opener)
		if err != nil {
			return all, err
		}
		all = append(all, opened)
	}
	return all, nil
}

func (r *role) openChannels(ctx context.Context) ([]sms.Channel, error) {
	channels, err := openEach("VOLLEY_CHANNELS", r.Channels, func(address string) (sms.Channel, error) { return openChannel(address, r.Logger) })
	for _, c := range channels {
		r.atEnd(c.Close)
	}
	if err != nil {
		return nil, err
	}
	for i, c := range channels {
		switch info := c.Info(); {
		case info.Sandbox != channels[0].Info().Sandbox:
			return nil, errors.New("VOLLEY_CHANNELS: the sandbox cannot stand beside a real channel, where it would swallow real messages")
		case slices.ContainsFunc(channels[:i], func(other sms.Channel) bool { return other.Info().Name == info.Name }):
			return nil, fmt.Errorf("VOLLEY_CHANNELS: two channels are named %q: give each its own name=", info.Name)
		}
	}
	if channels[0].Info().Sandbox {
		r.Logger.Warn("on the sandbox: no message reaches a phone")
	}
	if err := postgres.InTx(ctx, r.db, func(tx *sqlx.Tx) error { return channel.Record(ctx, tx, channels) }); err != nil {
		return nil, fmt.Errorf("record the channels: %w", err)
	}
	return channels, nil
}
