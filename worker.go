package volley

import (
	"context"
	"errors"
	"net/url"
	"sync"

	"github.com/volley/volley/internal/live"
	"github.com/volley/volley/internal/webhook"

	"github.com/volley/volley/ai"
	"github.com/volley/volley/ai/openai"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/copywriter"
	"github.com/volley/volley/internal/dispatch"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/jobs"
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
		limits, hub, err := r.openPolicy(ctx)
		if err != nil {
			return err
		}
		backends, err := openEach("VOLLEY_AI_BACKENDS", r.AIBackends, openBackend)
		if err != nil {
			return err
		}
		channels, err := r.openToSend(ctx)
		if err != nil {
			return err
		}
		settings, err := live.Follow(ctx, hub, live.Channels, channel.LoadSettings)
		if err != nil {
			return err
		}

		queues := dispatch.Queues()
		queues[webhook.Queue] = webhook.Calls
		worker := jobs.NewWorker(r.db.DB, broker, jobs.Config{
			Queues: queues, RetryDelays: r.RetryDelays, DrainTimeout: r.DrainTimeout, Logger: r.Logger,
		})
		webhook.Register(worker, r.db, webhook.Guard(r.WebhookAllow))
		dispatcher := dispatch.Register(worker, dispatch.Config{
			DB: r.db, Policy: limits, Channels: channels, Settings: settings, Writer: copywriter.New(backends, r.Logger),
			RetryDelays: r.RetryDelays, Logger: r.Logger,
		})
		if err := r.ready(); err != nil {
			return err
		}
		var reporting sync.WaitGroup
		reporting.Go(func() { dispatcher.ReportLinks(ctx) })
		worker.Run(ctx)
		reporting.Wait()
		return nil
	})
}

func openBackend(address *url.URL) (ai.Backend, error) {
	switch address.Scheme {
	case "openai+https", "openai+http":
		return openai.Open(address)
	default:
		return nil, errors.New("unknown kind of back end: start it with openai+https://")
	}
}
