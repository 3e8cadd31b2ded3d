package limit_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/limit"
)

// passes returns how many of so many tries are allowed.
func passes(t *testing.T, limiter *limit.Limiter, tries int, hits ...limit.Hit) (passed int) {
	t.Helper()
	for range tries {
		decision, err := limiter.Allow(t.Context(), hits...)
		if err != nil {
			t.Error(err)
		} else if decision.Allowed {
			passed++
		}
	}
	return passed
}

func wantPasses(t *testing.T, limiter *limit.Limiter, want, tries int, hits ...limit.Hit) {
	t.Helper()
	if got := passes(t, limiter, tries, hits...); got != want {
		t.Fatalf("%d of %d passed, want %d", got, tries, want)
	}
}

func hourly(name string, count int64) limit.Hit {
	return limit.Hit{Rule: limit.Rule{Name: name, Limit: count, Window: time.Hour}}
}

// connect returns a limiter that a busy machine does not send into local memory.
func connect(t *testing.T, url string, config limit.Config) *limit.Limiter {
	if config.Logger = testenv.Logger(t); config.Timeout == 0 {
		config.Timeout = 10 * time.Second
	}
	limiter := limit.New(testenv.RedisClient(t, url), config)
	t.Cleanup(limiter.Close)
	return limiter
}

func TestWellKnownTraps(t *testing.T) {
	onBoth(t, func(t *testing.T, limiter *limit.Limiter, clock *limit.Clock) {
		every := func(step time.Duration, tries int, rule limit.Rule) (passed int) {
			for range tries {
				passed += passes(t, limiter, 1, limit.Hit{Rule: rule})
				clock.Advance(step)
			}
			return passed
		}
		if got := every(time.Minute, 30, limit.Rule{Name: "a", Limit: 3, Window: 10 * time.Minute}); got != 9 {
			t.Errorf("refusals were counted: %d passed", got)
		}
		if got := every(30*time.Second, 120, limit.Rule{Name: "b", Algorithm: limit.FixedWindow, Limit: 5, Window: time.Minute}); got != 120 {
			t.Errorf("a hit renewed the window: %d passed", got)
		}
		wantPasses(t, limiter, 3, 50, hourly("phone", 3), hourly("global", 10))
		wantPasses(t, limiter, 7, 100, hourly("global", 10))
	})
}

func TestCountsSurviveAChangeOfRule(t *testing.T) {
	onBoth(t, func(t *testing.T, limiter *limit.Limiter, _ *limit.Clock) {
		hit := hourly("rule", 0)
		for _, algorithm := range []limit.Algorithm{limit.SlidingWindow, limit.FixedWindow, limit.TokenBucket, limit.SlidingWindow, limit.TokenBucket} {
			hit.Rule.Algorithm, hit.Rule.Limit, hit.Rule.Window = algorithm, hit.Rule.Limit+2, hit.Rule.Window+time.Minute
			wantPasses(t, limiter, 2, 10, hit)
		}
	})
}

func TestARefundGivesBackOnlyItsOwnCharge(t *testing.T) {
	onBoth(t, func(t *testing.T, limiter *limit.Limiter, clock *limit.Clock) {
		for algorithm := range limit.TokenBucket + 1 {
			one := hourly(algorithm.String(), 10)
			one.Rule.Algorithm = algorithm
			ten, four := one, one
			ten.Cost, four.Cost = 10, 4

			reserved, err := limiter.Allow(t.Context(), ten)
			testenv.Check(t, err)
			testenv.Check(t, limiter.Refund(t.Context(), reserved, four))
			wantPasses(t, limiter, 4, 20, one)
			testenv.Check(t, limiter.Refund(t.Context(), reserved))
			testenv.Check(t, limiter.Refund(t.Context(), reserved))
			wantPasses(t, limiter, 6, 20, one)

			clock.Advance(time.Hour)
			stale, err := limiter.Allow(t.Context(), ten)
			testenv.Check(t, err)
			clock.Advance(time.Hour)
			wantPasses(t, limiter, 10, 20, one)
			testenv.Check(t, limiter.Refund(t.Context(), stale))
			wantPasses(t, limiter, 0, 1, one)
		}
	})
}

func TestBadCallsAreErrors(t *testing.T) {
	t.Parallel()
	limiter := connect(t, testenv.Redis(t), limit.Config{})
	negative := hourly("a", 1)
	negative.Cost = -1
	for name, hits := range map[string][]limit.Hit{
		"a colon": {hourly("a:b", 1)}, "no window": {{Rule: limit.Rule{Name: "a"}}}, "twice": {hourly("a", 1), hourly("a", 1)}, "a negative cost": {negative},
	} {
		if decision, err := limiter.Allow(t.Context(), hits...); err == nil || decision.Allowed {
			t.Errorf("%s: got %+v", name, decision)
		}
	}
}

func TestExactAmongManyCallersOnManyNodes(t *testing.T) {
	t.Parallel()
	url := testenv.Redis(t)
	var passed atomic.Int32
	var callers sync.WaitGroup
	for range 3 {
		limiter := connect(t, url, limit.Config{})
		for caller := range 30 {
			own := hourly("own", 8)
			own.Value = strconv.Itoa(caller)
			callers.Go(func() { passed.Add(int32(passes(t, limiter, 10, own, hourly("all", 200)))) })
		}
	}
	callers.Wait()
	if passed.Load() != 200 {
		t.Errorf("%d passed", passed.Load())
	}
}

func TestALimitOfMillionsTakesBoundedMemory(t *testing.T) {
	t.Parallel()
	client := testenv.RedisClient(t, testenv.Redis(t))
	clock := limit.NewClock(client)
	limiter := clock.New(client, limit.Config{Timeout: time.Minute})
	defer limiter.Close()
	for range 5000 {
		clock.Advance(time.Second)
		wantPasses(t, limiter, 1, 1, hourly("day", 10_000_000))
	}
	if size := client.StrLen(t.Context(), "limit:{default}:day:").Val(); size < 20_000 || size > 23_000 {
		t.Errorf("the window takes %d bytes", size)
	}
}

func TestOnTheRealClockKeysExpireAndWaitingWorks(t *testing.T) {
	t.Parallel()
	url := testenv.Redis(t)
	limiter, client := connect(t, url, limit.Config{Namespace: "ns"}), testenv.RedisClient(t, url)
	for algorithm := range limit.LeakyBucket + 1 {
		hit := limit.Hit{Rule: limit.Rule{Name: algorithm.String(), Algorithm: algorithm, Limit: 1, Window: 100 * time.Millisecond, Burst: 1}, Value: "v"}
		began := time.Now()
		for range 4 {
			testenv.Check(t, limiter.Wait(t.Context(), hit))
		}
		if took := time.Since(began); took < 300*time.Millisecond {
			t.Errorf("%s let four through in %s", algorithm, took)
		}
	}
	wantPasses(t, limiter, 1, 1, hourly("kept", 1))
	testenv.Eventually(t, "the keys to expire", func() bool {
		keys := client.Keys(t.Context(), "limit:{ns}:[^:]*").Val()
		return len(keys) == 1 && keys[0] == "limit:{ns}:kept:"
	})
}

func TestCallersWhoLeaveAreNotRedisFailing(t *testing.T) {
	t.Parallel()
	limiter := connect(t, testenv.Redis(t), limit.Config{})
	var callers sync.WaitGroup
	for i := range 100 {
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*20*time.Microsecond)
			defer cancel()
			_, _ = limiter.Allow(ctx, hourly("rule", 1000))
		})
	}
	callers.Wait()
	if decision, err := limiter.Allow(t.Context(), hourly("rule", 1000)); err != nil || decision.Local {
		t.Errorf("got %+v, %v", decision, err)
	}
}

func TestRemainingLooksAheadAndChargesNothing(t *testing.T) {
	t.Parallel()
	link := testenv.NewProxy(t, testenv.Redis(t))
	limiter, hit := connect(t, link.URL, limit.Config{}), hourly("phone", 3)
	hit.Value = "used"
	want := func(after time.Duration, used int64) {
		t.Helper()
		if got, err := limiter.Remaining(t.Context(), hit.Rule, after, "used", "new"); err != nil || got[0] != used || got[1] != 3 {
			t.Errorf("after %s: got %v, %v; want %d and 3", after, got, err, used)
		}
	}
	wantPasses(t, connect(t, link.URL, limit.Config{}), 1, 1, hit)
	wantPasses(t, limiter, 1, 1, hit)
	want(0, 1)
	want(0, 1)
	want(time.Hour, 3)
	link.Cut()
	want(0, 2) // only this node's own
}
