package limit_test

import (
	"context"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/limit"
)

func awaitRedis(t *testing.T, limiter *limit.Limiter) {
	t.Helper()
	testenv.Eventually(t, "the switch back", func() bool { return !limiter.Local() })
}

func TestTheRulesHoldThroughAnOutageAndAreMergedOnce(t *testing.T) {
	t.Parallel()
	for _, outage := range []string{"refuses", "is full", "is read-only"} {
		t.Run(outage, func(t *testing.T) {
			t.Parallel()
			url := testenv.Redis(t)
			proxy, admin := testenv.NewProxy(t, url), testenv.RedisClient(t, url)
			configure := func(name, value string) func() {
				return func() { testenv.Check(t, admin.ConfigSet(t.Context(), name, value).Err()) }
			}
			change := map[string][2]func(){
				"refuses":      {proxy.Cut, proxy.Mend},
				"is full":      {configure("maxmemory", "1"), configure("maxmemory", "0")},
				"is read-only": {configure("min-replicas-to-write", "1"), configure("min-replicas-to-write", "0")},
			}[outage]

			limiter, small, large := connect(t, proxy.URL, limit.Config{}), hourly("small", 5), hourly("large", 100)
			wantPasses(t, limiter, 3, 3, small, large)
			change[0]()
			wantPasses(t, limiter, 2, 10, small, large)
			wantPasses(t, limiter, 10, 10, large)
			time.Sleep(600 * time.Millisecond) // two probes
			if !limiter.Local() {
				t.Fatal("it went back to a Redis that cannot count")
			}
			change[1]()
			awaitRedis(t, limiter)

			other := connect(t, url, limit.Config{})
			wantPasses(t, other, 0, 1, small)
			wantPasses(t, other, 85, 100, large)
		})
	}
}

func TestAMergeWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	t.Parallel()
	url := testenv.Redis(t)
	proxy := testenv.NewProxy(t, url)
	proxy.Cut()
	client := testenv.RedisClient(t, proxy.URL)
	lost := &loseFirstMerge{}
	client.AddHook(lost)
	limiter := limit.New(client, limit.Config{Timeout: 10 * time.Second, Logger: testenv.Logger(t)})
	defer limiter.Close()

	wantPasses(t, limiter, 4, 4, hourly("rule", 10))
	proxy.Mend()
	awaitRedis(t, limiter)
	if merges := lost.merges.Load(); merges != 2 {
		t.Fatalf("%d merges reached Redis", merges)
	}
	wantPasses(t, connect(t, url, limit.Config{}), 6, 10, hourly("rule", 10))
}

// loseFirstMerge lets the first merge run, and reports it as failed.
type loseFirstMerge struct{ merges atomic.Int32 }

func (*loseFirstMerge) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*loseFirstMerge) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (l *loseFirstMerge) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if err == nil && strings.Contains(cmd.String(), ":merged:") && l.merges.Add(1) == 1 {
			return io.EOF
		}
		return err
	}
}

func TestSharedLimitsAreDividedAmongTheNodesLastSeen(t *testing.T) {
	t.Parallel()
	url := testenv.Redis(t)
	proxy, admin := testenv.NewProxy(t, url), testenv.RedisClient(t, url)
	other := connect(t, url, limit.Config{})
	connect(t, url, limit.Config{})
	nodes := func(want int64) func() bool {
		return func() bool { return admin.ZCard(t.Context(), "limit:{default}::nodes").Val() == want }
	}
	testenv.Eventually(t, "two nodes", nodes(2))
	limiter := connect(t, proxy.URL, limit.Config{})
	testenv.Eventually(t, "three nodes", func() bool { return limiter.SeenNodes() == 3 })
	shared, used := hourly("shared", 10), hourly("used", 30)
	shared.Rule.Shared, used.Rule.Shared = true, true
	wantPasses(t, other, 23, 23, used)
	wantPasses(t, limiter, 1, 1, used)
	proxy.Cut()

	wantPasses(t, limiter, (30-24)/3, 20, used)
	wantPasses(t, limiter, 3, 20, shared)
	wantPasses(t, limiter, 10, 20, hourly("own", 10))

	pace := limit.Hit{Rule: limit.Rule{Name: "pace", Algorithm: limit.LeakyBucket, Limit: 1, Window: time.Hour, Burst: 30, Shared: true}}
	wantPasses(t, limiter, 1, 1, pace)
	if next, err := limiter.Allow(t.Context(), pace); err != nil || next.Delay.Round(time.Hour) != 3*time.Hour {
		t.Errorf("got %+v, %v", next, err)
	}
	shared.Cost = 5
	if over, err := limiter.Allow(t.Context(), shared); err != nil || over.Allowed {
		t.Errorf("a cost above the share, and not above the limit, got %+v, %v", over, err)
	}
}

func TestAFullTableKeepsBlockedKeysAndSharesAnOverflow(t *testing.T) {
	t.Parallel()
	proxy := testenv.NewProxy(t, testenv.Redis(t))
	limiter := connect(t, proxy.URL, limit.Config{LocalKeys: 10})
	key := func(i int) limit.Hit {
		hit := hourly("rule", 3)
		hit.Value = strconv.Itoa(i)
		return hit
	}
	flood := func(first int) (passed int) {
		for i := range 100 {
			passed += passes(t, limiter, 1, key(first+i))
		}
		return passed
	}
	wantPasses(t, limiter, 3, 5, key(0))
	if passed := flood(100); passed != 100 {
		t.Errorf("with Redis, %d passed", passed)
	}
	proxy.Cut()
	if passed := flood(200); passed != 9+3 {
		t.Errorf("without Redis, %d passed", passed)
	}
	wantPasses(t, limiter, 0, 1, key(0))

	// In bulk, what the overflow refuses waits: it is not known to be over its limit.
	got, err := limiter.AllowGroup(t.Context(), limit.Group{Each: []limit.Rule{key(0).Rule}, Items: []limit.Item{{Value: "0"}, {Value: "new"}}})
	if err != nil || got.Decided != 1 || len(got.Refused) != 1 || got.Full != -1 || got.RetryAfter != time.Second {
		t.Errorf("got %+v, %v", got, err)
	}
	got, err = limiter.AllowGroup(t.Context(), limit.Group{Each: []limit.Rule{hourly("closed", 0).Rule}, Items: []limit.Item{{Value: "new"}}})
	if err != nil || len(got.Refused) != 1 {
		t.Errorf("under a limit of 0: %+v, %v", got, err)
	}
}
