package volley

import (
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/volley/volley/internal/telemetry"

	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/lock"
)

func lockOutcome(e lock.Event) string {
	switch {
	case e.Hold && e.Err != nil:
		return "lost"
	case e.Hold:
		return "released"
	case errors.Is(e.Err, lock.ErrHeld):
		return "held"
	case errors.Is(e.Err, lock.ErrNoQuorum):
		return "no_quorum"
	case e.Err != nil:
		return "cancelled"
	case e.Contended:
		return "contended"
	}
	return "free"
}

// openLocker returns a locker on the lock nodes, measured under the name of its use.
func (r *role) openLocker(use string, config lock.Config) (_ *lock.Locker, err error) {
	if r.lockNodes == nil {
		if r.lockNodes, err = r.openLockNodes(); err != nil {
			return nil, err
		}
	}
	config.Namespace, config.Observe = r.QueuePrefix, func(e lock.Event) {
		histogram := telemetry.LockWaits
		if e.Hold {
			histogram = telemetry.LockHolds
		}
		histogram.WithLabelValues(use, lockOutcome(e)).Observe(e.Took.Seconds())
		if config.MaxHold >= 0 { // the leader's is meant to last
			r.monitor.Locks.Observe(use, e)
		}
	}
	locker := lock.New(r.lockNodes, config)
	r.closers = append(r.closers, locker.Close)
	return locker, nil
}

func (r *role) openLockNodes() (nodes []redis.UniversalClient, err error) {
	setting, addresses := "VOLLEY_LOCK_REDIS_URLS", r.LockRedisURLs
	if len(addresses) == 0 {
		setting, addresses = "VOLLEY_REDIS_URL", URLs{r.RedisURL}
	}
	var hosts []string
	for i, address := range addresses {
		client, err := r.openRedis(fmt.Sprint("lock-redis-", i+1), setting, address)
		if err != nil {
			return nil, err
		}
		parsed, _ := url.Parse(address) // it has just been opened
		if slices.Contains(hosts, parsed.Host) {
			return nil, fmt.Errorf("%s names %s twice: each node has to be a server of its own", setting, parsed.Host)
		}
		nodes, hosts = append(nodes, client), append(hosts, parsed.Host)
	}
	return nodes, nil
}
