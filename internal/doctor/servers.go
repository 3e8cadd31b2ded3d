package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/redisclient"
	"github.com/volley/volley/queue"
)

// olderThan compares a version such as 3.10.8.
func olderThan(version string, major, minor int) bool {
	var has [2]int
	_, err := fmt.Sscanf(version, "%d.%d", &has[0], &has[1])
	return err == nil && (has[0] < major || has[0] == major && has[1] < minor)
}

func checkBroker(ctx context.Context, r *report, config volley.Config) {
	r.unset(config.AMQPURL, "VOLLEY_AMQP_URL")
	for i, address := range strings.Fields(config.AMQPURL) {
		version, err := probeBroker(ctx, address)
		if r.when(err != nil, Fault, fmt.Sprintf("node %d: %v", i+1, err), "Check the address and the password in VOLLEY_AMQP_URL, and that the node runs.") {
			continue
		}
		r.ok("node %d, of version %s, takes messages", i+1, version)
		r.when(olderThan(version, 3, 10), Fault, "it is too old", "Upgrade to RabbitMQ 3.10 or later.")
		r.inClear(address, strings.HasPrefix(address, "amqps:"), "Use amqps:// in VOLLEY_AMQP_URL.")
	}
}

func probeBroker(ctx context.Context, address string) (version string, err error) {
	broker, err := queue.New(queue.Config{URL: address})
	if err != nil {
		return "", err
	}
	defer broker.Close()
	return broker.Probe(ctx)
}

// redisServer is what one tells of itself. A hosted one may keep some of it back.
type redisServer struct {
	info    map[string]map[string]string
	saves   string
	latency time.Duration
}

func askRedis(ctx context.Context, address string) (s redisServer, err error) {
	client, err := redisclient.Open(address)
	if err != nil {
		return s, err
	}
	defer client.Close()
	// The limiter and the locks need scripts that may write.
	if err := client.Eval(ctx, `return redis.call('DEL', KEYS[1])`, []string{"volley:doctor"}).Err(); err != nil {
		return s, err
	}
	began := time.Now()
	err = client.Ping(ctx).Err()
	s.latency = time.Since(began)
	s.info, s.saves = client.InfoMap(ctx).Val(), client.ConfigGet(ctx, "save").Val()["save"]
	return s, err
}

func checkRedis(ctx context.Context, r *report, config volley.Config) {
	if r.unset(config.RedisURL, "VOLLEY_REDIS_URL") {
		return
	}
	s, err := askRedis(ctx, config.RedisURL)
	if r.failed(err, "Check VOLLEY_REDIS_URL, and that the server runs, is a primary and allows scripts.") {
		return
	}
	version, eviction := s.info["Server"]["redis_version"], s.info["Memory"]["maxmemory_policy"]
	r.ok("%s answers in %s", version, s.latency.Round(10*time.Microsecond))
	r.when(olderThan(version, 5, 0), Fault, "the server is too old", "Upgrade to Redis 5 or later.")
	r.when(s.latency > config.RedisTimeout/2, Warning, "that is over half of VOLLEY_REDIS_TIMEOUT", "Move Redis closer, or raise the timeout.")
	r.when(eviction != "" && eviction != "noeviction", Warning, "it evicts keys, and limits would forget their counts", "Set maxmemory-policy noeviction.")
	r.when(s.info["Persistence"]["aof_enabled"] == "0" && s.saves == "", Warning, "it keeps nothing through a restart", "Set appendonly yes.")
	r.inClear(config.RedisURL, strings.HasPrefix(config.RedisURL, "rediss"), "Use rediss:// in VOLLEY_REDIS_URL.")
}

func checkLocks(ctx context.Context, r *report, config volley.Config) {
	servers := map[string]int{}
	for i, address := range config.LockRedisURLs {
		s, err := askRedis(ctx, address)
		if r.when(err != nil, Fault, fmt.Sprintf("node %d: %v", i+1, err), "Check VOLLEY_LOCK_REDIS_URLS, and that the node runs.") {
			continue
		}
		id := s.info["Server"]["run_id"]
		if !r.when(id != "" && servers[id] > 0, Fault, fmt.Sprintf("nodes %d and %d are one server", servers[id], i+1), "Give each a server of its own.") {
			r.ok("node %d answers", i+1)
		}
		servers[id] = i + 1
		r.inClear(address, strings.HasPrefix(address, "rediss"), "Use rediss:// in VOLLEY_LOCK_REDIS_URLS.")
	}
	r.when(len(config.LockRedisURLs) < 3, Warning, "the locks' quorum does not outlive the loss of a node", "Name three independent servers in VOLLEY_LOCK_REDIS_URLS.")
}
