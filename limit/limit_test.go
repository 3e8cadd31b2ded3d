package limit_test

import (
	"crypto/rand"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/limit"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func newLimiter(t *testing.T) (*limit.Limiter, *redis.Client) {
	t.Parallel()
	client := testenv.RedisClient(t, testenv.Redis(t))
	return limit.New(client), client
}

func admit(t *testing.T, limiter *limit.Limiter, group limit.Group) limit.Decision {
	decision, err := limiter.Admit(t.Context(), group)
	if err != nil {
		t.Error(err)
	}
	return decision
}

func oneInShared(window limit.Window, cost uint16) limit.Group {
	return limit.Group{
		Each:   limit.Window{Rule: "each", Limit: 1, Span: time.Hour},
		Shared: []limit.Shared{{Window: window}}, Items: []limit.Item{{Value: rand.Text(), Cost: cost}},
	}
}

func TestAdmitAgreesWithAPlainModel(t *testing.T) {
	limiter, _ := newLimiter(t)
	rapid.Check(t, func(rt *rapid.T) {
		run := rand.Text()
		window := func(rule string, most int64) limit.Window {
			return limit.Window{Rule: run + rule, Limit: rapid.Int64Range(0, most).Draw(rt, rule), Span: time.Hour}
		}
		group := limit.Group{Each: window("each", 4), Shared: []limit.Shared{{Window: window("a", 40)}, {Window: window("b", 40)}}}
		room := min(group.Shared[0].Limit, group.Shared[1].Limit)
		charged := map[string][]uint64{}

		for range rapid.IntRange(1, 5).Draw(rt, "calls") {
			group.Items = rapid.SliceOfN(rapid.Custom(func(rt *rapid.T) limit.Item {
				return limit.Item{
					Value: strconv.Itoa(rapid.IntRange(0, 5).Draw(rt, "value")),
					Cost:  rapid.Uint16Range(1, 3).Draw(rt, "cost"), ID: rapid.Uint64Range(0, 20).Draw(rt, "id"),
				}
			}), 1, 15).Draw(rt, "items")

			want := []bool{}
			for _, item := range group.Items {
				repeat := item.ID != 0 && slices.Contains(charged[item.Value], item.ID)
				fits := int64(len(charged[item.Value])) < group.Each.Limit
				if !repeat && fits {
					if int64(item.Cost) > room {
						break
					}
					room, charged[item.Value] = room-int64(item.Cost), append(charged[item.Value], item.ID)
				}
				want = append(want, repeat || fits)
			}
			got := admit(t, limiter, group)
			if !slices.Equal(got.Admitted, want) || (got.Full != "") != (len(want) < len(group.Items)) {
				rt.Fatalf("got %+v, want %v", got, want)
			}
		}
	})
}

func TestExactUnderContention(t *testing.T) {
	limiter, _ := newLimiter(t)
	var passed atomic.Int32
	var callers sync.WaitGroup
	for range 100 {
		callers.Go(func() {
			passed.Add(int32(len(admit(t, limiter, oneInShared(limit.Window{Rule: "all", Limit: 10, Span: time.Hour}, 1)).Admitted)))
		})
	}
	callers.Wait()
	if passed.Load() != 10 {
		t.Errorf("%d passed", passed.Load())
	}
}

func TestRoomComesBackAtTheAdvertisedTimeAndNoSooner(t *testing.T) {
	limiter, _ := newLimiter(t)
	window := limit.Window{Rule: "all", Limit: 2, Span: 300 * time.Millisecond}
	began := time.Now()
	for range 7 {
		decision := admit(t, limiter, oneInShared(window, 1))
		if len(decision.Admitted) == 0 {
			time.Sleep(decision.RetryAfter)
			if again := admit(t, limiter, oneInShared(window, 1)); len(again.Admitted) == 0 {
				t.Fatalf("refused again after %s", decision.RetryAfter)
			}
		}
	}
	if took := time.Since(began); took < 3*window.Span {
		t.Errorf("7 passed in %s", took)
	}
	if decision := admit(t, limiter, oneInShared(window, 3)); !decision.TooCostly {
		t.Errorf("a cost above the limit got %+v", decision)
	}
}

func TestALargeLimitTakesLittleMemoryAndKeysExpire(t *testing.T) {
	limiter, client := newLimiter(t)
	for range 2000 {
		admit(t, limiter, oneInShared(limit.Window{Rule: "all", Limit: 10_000_000, Span: 24 * time.Hour}, 100))
	}
	if size := client.StrLen(t.Context(), "limit:sliding:all:").Val(); size == 0 || size > 200 {
		t.Errorf("the window takes %d bytes", size)
	}
	for _, key := range client.Keys(t.Context(), "*").Val() {
		if client.TTL(t.Context(), key).Val() <= 0 {
			t.Fatalf("%s never expires", key)
		}
	}
}

func TestReservationsFollowOneAnother(t *testing.T) {
	limiter, _ := newLimiter(t)
	began := time.Now()
	for i := range 5 {
		wait, err := limiter.Reserve(t.Context(), limit.Bucket{Rule: "pace", Rate: 0.05}, 3)
		testenv.Check(t, err)
		if start := time.Duration(i) * time.Minute; wait > start || wait < start-time.Since(began) {
			t.Errorf("reservation %d begins in %s", i, wait)
		}
	}
}
