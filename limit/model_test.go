package limit_test

import (
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/limit"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// onBoth runs a test against Redis and against local memory, on a clock that it moves.
func onBoth(t *testing.T, test func(*testing.T, *limit.Limiter, *limit.Clock)) {
	t.Parallel()
	for _, side := range []string{"redis", "local"} {
		t.Run(side, func(t *testing.T) {
			t.Parallel()
			client := testenv.RedisClient(t, testenv.Redis(t))
			clock := limit.NewClock(client)
			if side == "local" {
				client = testenv.RedisClient(t, "redis://"+testenv.FreeAddress(t))
			}
			limiter := clock.New(client, limit.Config{Timeout: time.Minute, Logger: testenv.Logger(t)})
			defer limiter.Close()
			test(t, limiter, clock)
			if limiter.Local() != (side == "local") {
				t.Errorf("the other side decided")
			}
		})
	}
}

// model is a rule as its definition reads, over a log of all that it has admitted.
type model struct {
	limit.Rule
	log []admitted
}

type admitted struct{ time, cost int64 }

// used returns what counts at now.
func (m *model) used(now int64) (used float64) {
	window, since := m.Window.Microseconds(), int64(math.MinInt64/2)
	for _, a := range append(slices.Clone(m.log), admitted{time: now}) {
		switch m.Algorithm {
		case limit.SlidingWindow:
			if a.time <= now-window {
				continue
			}
		case limit.FixedWindow:
			if a.time >= since+window {
				used, since = 0, a.time
			}
		default:
			used, since = max(0, used-float64(a.time-since)*float64(m.Limit)/float64(window)), a.time
		}
		used += float64(a.cost)
	}
	return used
}

func (m *model) capacity() float64 {
	if m.Algorithm.IsWindow() {
		return float64(m.Limit)
	}
	return float64(m.Burst)
}

func (m *model) fits(now, cost int64) bool {
	if m.Algorithm == limit.LeakyBucket {
		cost = 0
	}
	return m.used(now)+float64(cost) <= m.capacity()
}

// Windows and steps are powers of two, so that the buckets' fractions are exact.
const tick = 1024 * time.Microsecond

func drawModel(t *rapid.T, algorithm limit.Algorithm) *model {
	return &model{Rule: limit.Rule{
		Name: rand.Text(), Algorithm: algorithm, Limit: rapid.Int64Range(1, 8).Draw(t, "limit"),
		Window: tick << rapid.IntRange(2, 5).Draw(t, "window"), Burst: rapid.Int64Range(1, 8).Draw(t, "burst"),
	}}
}

func TestEachAlgorithmAgreesWithAPlainModel(t *testing.T) {
	for first := range limit.LeakyBucket + 1 {
		t.Run(first.String(), func(t *testing.T) {
			onBoth(t, func(t *testing.T, limiter *limit.Limiter, clock *limit.Clock) {
				rapid.Check(t, func(rt *rapid.T) {
					models := []*model{drawModel(rt, first)}
					if rapid.Bool().Draw(rt, "two rules") {
						models = append(models, drawModel(rt, limit.Algorithm(rapid.IntRange(0, 3).Draw(rt, "second"))))
					}
					for range 25 {
						clock.Advance(tick * time.Duration(rapid.IntRange(0, 12).Draw(rt, "ticks")))
						var hits []limit.Hit
						for _, m := range models {
							hits = append(hits, limit.Hit{Rule: m.Rule, Cost: rapid.Int64Range(1, 3).Draw(rt, "cost")})
						}
						decision, err := limiter.Allow(t.Context(), hits...)
						checkDecision(rt, models, hits, clock.Now(), decision, err)
					}
				})
			})
		})
	}
}

func checkDecision(t *rapid.T, models []*model, hits []limit.Hit, now int64, got limit.Decision, err error) {
	allFit := func(at int64) bool {
		return !slices.ContainsFunc(models, func(m *model) bool { return !m.fits(at, hits[slices.Index(models, m)].Cost) })
	}
	retry := now + got.RetryAfter.Microseconds()
	switch never := !allFit(now + time.Hour.Microseconds()); {
	case never != errors.Is(err, limit.ErrCostTooHigh) || !never && err != nil:
		t.Fatalf("got %v", err)
	case got.Allowed != allFit(now):
		t.Fatalf("got %+v", got)
	case !got.Allowed && !never && (!allFit(retry) || allFit(retry-3)):
		t.Fatalf("%s is not the first moment at which it fits", got.RetryAfter)
	case !got.Allowed:
		return
	}

	remaining, delay := math.Inf(1), 0.0
	for i, m := range models {
		if m.Algorithm == limit.LeakyBucket {
			delay = max(delay, math.Ceil(m.used(now)*float64(m.Window.Microseconds())/float64(m.Limit)))
		}
		m.log = append(m.log, admitted{now, hits[i].Cost})
		remaining = min(remaining, max(math.Floor(m.capacity()-m.used(now)), 0))
	}
	if got.Remaining != int64(remaining) || got.Delay.Microseconds() != int64(delay) {
		t.Fatalf("got %+v, want %v remaining and a delay of %v µs", got, remaining, delay)
	}
}

func TestALargeSlidingWindowIsNeverExceededAndHardlyLate(t *testing.T) {
	onBoth(t, func(t *testing.T, limiter *limit.Limiter, clock *limit.Clock) {
		rapid.Check(t, func(rt *rapid.T) {
			exact := &model{Rule: limit.Rule{Name: rand.Text(), Limit: 5000, Window: 10 * time.Second}}
			for range 40 {
				clock.Advance(rapid.SampledFrom([]time.Duration{0, 3, 7, 4995, 9996}).Draw(rt, "step") * time.Millisecond)
				cost := rapid.Int64Range(1, 2000).Draw(rt, "cost")
				late := &model{Rule: exact.Rule, log: exact.log}
				late.Window += exact.Window / 1000
				got, err := limiter.Allow(t.Context(), limit.Hit{Rule: exact.Rule, Cost: cost})
				if err != nil || got.Allowed && !exact.fits(clock.Now(), cost) || !got.Allowed && late.fits(clock.Now(), cost) {
					rt.Fatalf("got %+v, %v with %v used", got, err, exact.used(clock.Now()))
				}
				if got.Allowed {
					exact.log = append(exact.log, admitted{clock.Now(), cost})
				}
			}
		})
	})
}

func TestGroupsAndTheirRefundsAgreeWithAPlainModel(t *testing.T) {
	onBoth(t, func(t *testing.T, limiter *limit.Limiter, _ *limit.Clock) {
		rapid.Check(t, func(rt *rapid.T) {
			rule := func(most int64) limit.Rule {
				return limit.Rule{Name: rand.Text(), Limit: rapid.Int64Range(0, most).Draw(rt, "limit"), Window: time.Hour}
			}
			group := limit.Group{Each: []limit.Rule{rule(4), rule(6)}, Shared: []limit.Hit{{Rule: rule(40)}, {Rule: rule(80), Cost: 2}}}
			room, each := min(group.Shared[0].Rule.Limit, group.Shared[1].Rule.Limit/2), min(group.Each[0].Limit, group.Each[1].Limit)
			charged := map[string][]uint64{}

			for range 4 {
				group.Items = rapid.SliceOfN(rapid.Custom(func(rt *rapid.T) limit.Item {
					return limit.Item{
						Value: strconv.Itoa(rapid.IntRange(0, 5).Draw(rt, "value")),
						Cost:  rapid.Int64Range(1, 3).Draw(rt, "cost"), ID: rapid.Uint64Range(0, 20).Draw(rt, "id"),
					}
				}), 1, 15).Draw(rt, "items")

				decided := 0
				var refused, paid []int
				for i, item := range group.Items {
					if item.ID == 0 || !slices.Contains(charged[item.Value], item.ID) {
						over := int64(len(charged[item.Value])) >= each
						if !over && item.Cost > room {
							break
						}
						if over {
							refused = append(refused, i)
						} else {
							room, charged[item.Value], paid = room-item.Cost, append(charged[item.Value], item.ID), append(paid, i)
						}
					}
					decided++
				}
				got, err := limiter.AllowGroup(t.Context(), group)
				same := slices.EqualFunc(got.Refused, refused, func(r limit.Refusal, item int) bool { return r.Item == item })
				if err != nil || got.Decided != decided || !same || (got.Full >= 0) != (decided < len(group.Items)) {
					rt.Fatalf("got %+v, %v; want %d decided and %v refused", got, err, decided, refused)
				}

				from := rapid.IntRange(0, 20).Draw(rt, "refund from")
				testenv.Check(t, errors.Join(limiter.RefundGroup(t.Context(), got, from), limiter.RefundGroup(t.Context(), got, from)))
				for _, i := range slices.Backward(paid) {
					if item := group.Items[i]; i >= from {
						room, charged[item.Value] = room+item.Cost, charged[item.Value][:len(charged[item.Value])-1]
					}
				}
			}
		})
	})
}
