package lock_test

import (
	"context"
	"errors"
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
	direct  []redis.UniversalClient
	proxies []*testenv.Proxy
	sound   *lock.Locker
	faulty  *lock.Locker
}

func newNodes(t *testing.T, lease time.Duration) *nodes {
	t.Parallel()
	n := &nodes{}
	var direct, proxied []redis.Scripter
	for i := range 3 {
		url := testenv.Redis(t)
		n.direct, n.proxies = append(n.direct, testenv.RedisClient(t, url)), append(n.proxies, testenv.NewProxy(t, url))
		direct, proxied = append(direct, n.direct[i]), append(proxied, testenv.RedisClient(t, n.proxies[i].URL))
	}
	n.sound, n.faulty = lock.New(direct, lock.Config{Lease: lease}), lock.New(proxied, lock.Config{Lease: lease})
	return n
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
				_ = locker.Do(t.Context(), "name", func(context.Context) error {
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
	if keys := n.direct[2].DBSize(t.Context()).Val(); keys != 0 {
		t.Errorf("the failed try left %d keys", keys)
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
		return n.sound.Do(t.Context(), "name", func(context.Context) error { return nil }) == nil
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
