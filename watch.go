package volley

import (
	"context"
	"sync"

	"github.com/volley/volley/internal/alert"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/copytask"
	"github.com/volley/volley/internal/monitor"
	"github.com/volley/volley/internal/webhook"
)

func (r *role) openMonitor() (err error) {
	if r.counts, err = r.openRedis("redis", "VOLLEY_REDIS_URL", r.RedisURL); err != nil {
		return err
	}
	targets, err := openEach("VOLLEY_ALERT_URLS", r.AlertURLs, alert.OpenTarget)
	m := &r.monitor
	m.DB, m.Roster, m.Pulse, m.Logger = r.db, r.roster, &r.pulse, r.Logger
	m.Queues = []string{batch.UrgentQueue, batch.BulkQueue, copytask.Queue, webhook.Queue}
	m.Desk = &alert.Desk{
		DB: r.db, Redis: r.counts, Namespace: r.QueuePrefix, Targets: targets, Cooldown: r.AlertCooldown, Recovery: 7 * monitor.Interval, Logger: r.Logger,
	}
	return err
}

// startMonitor comes when the role has opened all that there is to watch.
func (r *role) startMonitor() {
	ctx, stop := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() { r.monitor.Run(ctx) })
	r.closers = append(r.closers, func() { stop(); watching.Wait() })
}
