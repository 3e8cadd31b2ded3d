package volley

import (
	"context"
	"errors"
	"sync"

	"github.com/volley/volley/internal/telemetry"

	"github.com/volley/volley/internal/copytask"

	"github.com/volley/volley/internal/live"
	"github.com/volley/volley/internal/webhook"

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
		limits, err := r.openPolicy(ctx)
		if err != nil {
			return err
		}
		channels, err := r.openToSend(ctx)
		if err != nil {
			return err
		}
		settings, err := live.Follow(ctx, r.hub, live.Channels, channel.LoadSettings)
		if err != nil {
			return err
		}
		writer, err := r.openWriter(ctx, limits, copywriter.Bulk, func(context.Context) (bool, error) { return channels[0].Info().Sandbox, nil })
		if err != nil {
			return err
		}

		queues := dispatch.Queues()
		queues[webhook.Queue], queues[copytask.Queue] = webhook.Calls, copytask.AtOnce
		worker := jobs.NewWorker(r.db.DB, broker, jobs.Config{
			Queues: queues, RetryDelays: r.RetryDelays, DrainTimeout: r.DrainTimeout, Logger: r.Logger,
			Observe: func(kind, outcome string) { telemetry.Jobs.WithLabelValues(kind, outcome).Inc() },
		})
		webhook.Register(worker, r.db, webhook.Guard(r.WebhookAllow))
		copytask.Register(worker, writer, r.AIRate)
		dispatcher := dispatch.Register(worker, dispatch.Config{
			DB: r.db, Policy: limits, Channels: channels, Settings: settings,
			RetryDelays: r.RetryDelays, Logger: r.Logger,
		})
		r.monitor.Links = dispatcher.Links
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
