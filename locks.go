package volley

import (
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/lock"
)

var (
	lockBuckets = prometheus.ExponentialBuckets(0.0005, 4, 10)
	lockWaits   = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "volley_lock_wait_seconds", Help: "Attempts to lock, by outcome: free, contended, held, no_quorum or cancelled.", Buckets: lockBuckets,
	}, []string{"use", "outcome"})
	lockHolds = promauto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "volley_lock_hold_seconds", Help: "Holds of a lock, by outcome: released or lost.", Buckets: lockBuckets,
	}, []string{"use", "outcome"})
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
		histogram := lockWaits
		if e.Hold {
			histogram = lockHolds
		}
		histogram.WithLabelValues(use, lockOutcome(e)).Observe(e.Took.Seconds())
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
	for _, address := range addresses {
		client, err := r.openRedis(setting, address)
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
