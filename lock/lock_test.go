package lock_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/lock"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// nodes are three servers. A faulty locker reaches them through proxies.
type nodes struct {
	direct        []redis.UniversalClient
	proxies       []*testenv.Proxy
	sound, faulty *lock.Locker
}

func newNodes(t *testing.T, lease time.Duration) *nodes {
	return nodesWith(t, lock.Config{Lease: lease})
}

func nodesWith(t *testing.T, config lock.Config) *nodes {
	t.Parallel()
	n := &nodes{}
	var proxied []redis.UniversalClient
	for i := range 3 {
		url := testenv.Redis(t)
		n.direct, n.proxies = append(n.direct, testenv.RedisClient(t, url)), append(n.proxies, testenv.NewProxy(t, url))
		proxied = append(proxied, testenv.RedisClient(t, n.proxies[i].URL))
	}
	n.sound, n.faulty = newLocker(t, n.direct, config), newLocker(t, proxied, config)
	return n
}

func newLocker(t *testing.T, clients []redis.UniversalClient, config lock.Config) *lock.Locker {
	locker := lock.New(clients, config)
	t.Cleanup(locker.Close)
	return locker
}

const lockKey, lineKey, liveKey = "lock:{default}:name:lock", "lock:{default}:name:line", "lock:{default}:name:live"

// holding returns how many nodes have the lock's key.
func (n *nodes) holding(t *testing.T) (count int64) {
	for _, client := range n.direct {
		count += client.Exists(t.Context(), lockKey).Val()
	}
	return count
}

func (n *nodes) awaitHolding(t *testing.T, count int64) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint(count, " nodes to have the key"), func() bool { return n.holding(t) == count })
}

func mustLock(t *testing.T, locker *lock.Locker) *lock.Lock {
	t.Helper()
	held, err := locker.TryLock(t.Context(), "name")
	testenv.Check(t, err)
	t.Cleanup(held.Unlock)
	return held
}

func wantRefusal(t *testing.T, locker *lock.Locker, want error) {
	t.Helper()
	if _, err := locker.TryLock(t.Context(), "name"); !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func TestAgreesWithAMutex(t *testing.T) {
	n := newNodes(t, time.Minute)
	rapid.Check(t, func(rt *rapid.T) {
		held := map[string]*lock.Lock{}
		var stale []*lock.Lock
		defer func() {
			for _, l := range held {
				l.Unlock()
			}
		}()
		names := rapid.SampledFrom([]string{"a", "b"})
		rt.Repeat(map[string]func(*rapid.T){
			"lock": func(rt *rapid.T) {
				name := names.Draw(rt, "name")
				got, err := n.sound.TryLock(t.Context(), name)
				if held[name] == nil && err == nil {
					held[name] = got
				} else if held[name] == nil || !errors.Is(err, lock.ErrHeld) {
					rt.Fatalf("held %v, and got %v", held[name] != nil, err)
				}
			},
			"unlock": func(rt *rapid.T) {
				if name := names.Draw(rt, "name"); held[name] != nil {
					held[name].Unlock()
					stale = append(stale, held[name])
					delete(held, name)
				}
			},
			"unlock again": func(rt *rapid.T) {
				if len(stale) > 0 {
					rapid.SampledFrom(stale).Draw(rt, "lock").Unlock()
				}
			},
		})
	})
}

func TestOneHolderAtATimeWithANodeDown(t *testing.T) {
	n := newNodes(t, time.Minute)
	n.proxies[0].Cut()
	var inside, entries atomic.Int32
	var callers sync.WaitGroup
	deadline := time.Now().Add(testenv.Patience)
	for _, locker := range []*lock.Locker{n.sound, n.faulty, n.sound, n.faulty} {
		callers.Go(func() {
			for entries.Load() < 100 && time.Now().Before(deadline) {
				_ = locker.TryDo(t.Context(), "name", func(context.Context) error {
					defer inside.Add(-1)
					if entries.Add(1); inside.Add(1) != 1 {
						t.Error("two holders at once")
					}
					time.Sleep(time.Millisecond)
					return nil
				})
			}
		})
	}
	callers.Wait()
	if entries.Load() < 100 {
		t.Errorf("only %d entries", entries.Load())
	}
}

func TestNoQuorumIsNotHeldAndLeavesNothingBehind(t *testing.T) {
	n := newNodes(t, time.Minute)
	n.proxies[0].Cut()
	n.proxies[1].Cut()
	wantRefusal(t, n.faulty, lock.ErrNoQuorum)
	n.faulty.Close()
	if n.holding(t) != 0 {
		t.Error("the failed try left a key")
	}
}

func TestAFrozenNodeIsOutvoted(t *testing.T) {
	n := newNodes(t, time.Minute)
	n.proxies[0].DropReplies()
	mustLock(t, n.faulty)
	wantRefusal(t, n.sound, lock.ErrHeld)
}

func TestTheWatchdogOutlastsTheLease(t *testing.T) {
	const lease = 2 * time.Second
	n := newNodes(t, lease)
	held := mustLock(t, n.faulty)
	time.Sleep(lease * 3 / 2)
	wantRefusal(t, n.sound, lock.ErrHeld)

	for _, proxy := range n.proxies {
		proxy.Cut()
	}
	testenv.Receive(t, held.Context().Done())
	if cause := context.Cause(held.Context()); !errors.Is(cause, lock.ErrLost) {
		t.Errorf("the cause is %v", cause)
	}
	testenv.Eventually(t, "the lease to end", func() bool {
		return n.sound.TryDo(t.Context(), "name", func(context.Context) error { return nil }) == nil
	})
}

func TestDoReleasesOnAPanicAndOnACancelledContext(t *testing.T) {
	n := newNodes(t, time.Hour)
	func() {
		defer func() { _ = recover() }()
		ctx, cancel := context.WithCancel(t.Context())
		_ = n.sound.Do(ctx, "name", func(context.Context) error { cancel(); panic("boom") })
	}()
	mustLock(t, n.sound)
}

func TestReentryGoesByTheContext(t *testing.T) {
	n := newNodes(t, time.Hour)
	outer := mustLock(t, n.sound)
	inner, err := n.sound.Lock(context.WithoutCancel(outer.Context()), "name")
	testenv.Check(t, err)
	if _, err := n.faulty.TryLock(outer.Context(), "name"); !errors.Is(err, lock.ErrHeld) || inner.Token() != outer.Token() {
		t.Errorf("another locker got %v", err)
	}
	outer.Unlock()
	outer.Unlock()
	wantRefusal(t, n.sound, lock.ErrHeld)
	if inner.Unlock(); inner.Context().Err() == nil {
		t.Error("its context goes on")
	}
	mustLock(t, n.sound)
	if _, err := n.sound.TryLock(context.WithoutCancel(outer.Context()), "name"); !errors.Is(err, lock.ErrHeld) {
		t.Errorf("a former holder got %v", err)
	}
}

func TestALostReplyOrACancelInFlightLeavesNoOrphan(t *testing.T) {
	n := newNodes(t, time.Hour)
	mustLock(t, n.faulty).Unlock() // its connections are open
	n.awaitHolding(t, 0)
	for _, proxy := range n.proxies {
		proxy.DropReplies()
	}
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() { _, err := n.faulty.TryLock(ctx, "name"); failed <- err }()
	n.awaitHolding(t, 3)
	if cancel(); testenv.Receive(t, failed) == nil {
		t.Fatal("it has the lock")
	}
	for _, proxy := range n.proxies {
		proxy.Mend()
	}
	n.awaitHolding(t, 0)
}

func TestOneFailedRenewalOrOneForgetfulNodeLosesNothing(t *testing.T) {
	const lease = 4 * time.Second
	n := newNodes(t, lease)
	held := mustLock(t, n.faulty)
	n.awaitHolding(t, 3)
	for _, proxy := range n.proxies {
		proxy.Cut()
	}
	time.Sleep(lease * 3 / 10)
	for _, proxy := range n.proxies {
		proxy.Mend()
	}
	n.direct[0].FlushAll(t.Context())
	n.awaitHolding(t, 3)
	if time.Sleep(lease * 3 / 4); held.Context().Err() != nil {
		t.Fatal(context.Cause(held.Context()))
	}

	for _, client := range n.direct {
		client.FlushAll(t.Context())
	}
	if testenv.Receive(t, held.Context().Done()); !errors.Is(context.Cause(held.Context()), lock.ErrLost) {
		t.Errorf("the cause is %v", context.Cause(held.Context()))
	}
}

func TestAHolderIsToldBeforeARivalEnters(t *testing.T) {
	for name, test := range map[string]struct {
		config lock.Config
		cause  error
	}{"cut off": {lock.Config{Lease: 2 * time.Second}, lock.ErrLost}, "hanging": {lock.Config{Lease: 2 * time.Second, MaxHold: time.Second}, lock.ErrMaxHold}} {
		t.Run(name, func(t *testing.T) {
			n := nodesWith(t, test.config)
			held := mustLock(t, n.faulty)
			for _, proxy := range n.proxies {
				if test.config.MaxHold == 0 {
					proxy.Cut()
				}
			}
			rival, err := n.sound.Lock(t.Context(), "name")
			testenv.Check(t, err)
			defer rival.Unlock()
			if testenv.Receive(t, held.Context().Done()); !errors.Is(context.Cause(held.Context()), test.cause) || rival.Token() <= held.Token() {
				t.Errorf("the cause is %v, and the tokens %d and %d", context.Cause(held.Context()), held.Token(), rival.Token())
			}
			held.Unlock()
			wantRefusal(t, n.sound, lock.ErrHeld)
		})
	}
}

func TestTokensRiseWhenMajoritiesAndClocksDiffer(t *testing.T) {
	n := newNodes(t, time.Hour)
	first := mustLock(t, n.sound)
	first.Unlock()
	n.sound.Close()
	// As if a caller whose clock is a day ahead had reached one node alone.
	const tokens = "lock:{default}:tokens"
	last := first.Token() + (24 * time.Hour).Microseconds()
	n.direct[0].HSet(t.Context(), tokens, n.direct[0].HKeys(t.Context(), tokens).Val()[0], last)
	for _, majority := range [][]int{{0, 1}, {1, 2}, {2, 0}} {
		held := mustLock(t, newLocker(t, []redis.UniversalClient{n.direct[majority[0]], n.direct[majority[1]]}, lock.Config{}))
		if held.Unlock(); held.Token() <= last {
			t.Fatalf("on %v the token fell from %d to %d", majority, last, held.Token())
		}
		last = held.Token()
	}
}
