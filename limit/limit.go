// Package limit holds rate limits across a fleet, on Redis and on Redis's clock.
//
// One call decides over any number of limits, and charges all of them or none.
// Calls that are made at the same moment share one trip to Redis. When Redis
// refuses, hangs or errs, the same rules hold in bounded local memory, and what
// was admitted meanwhile is added to Redis when it is back.
//
// Keys read limit:{namespace}:rule:value, and expire by themselves. The client
// may be for one server, for Sentinel or for a Cluster, where a namespace lies in
// one slot, since a decision has to be atomic.
package limit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/pause"
)

// Config tunes a [Limiter]. Its zero value works.
type Config struct {
	// Namespace keeps the counts of different programs apart. The default is "default".
	Namespace string
	// Timeout is how long Redis may take before local memory decides. The default is 200 ms.
	Timeout time.Duration
	// LocalKeys bounds the keys in local memory, at about 350 bytes each. The default is 100,000.
	LocalKeys int
	// Nodes returns among how many a [Rule.Shared] limit is divided without Redis.
	// The default is the limiters that were last seen in the namespace; one that has
	// never reached Redis takes itself for the only one.
	Nodes func(rule string) int
	// OnError, if set, is called for each trip to Redis that fails. It must not block.
	OnError func(error)
	// Logger hears of each switch between Redis and local memory. It defaults to slog's.
	Logger *slog.Logger
}

// Limiter decides. It is safe for concurrent use.
type Limiter struct {
	config Config
	prefix string
	remote *remote
	local  *local

	combiner combiner
	// fallen is set while local memory decides.
	fallen    atomic.Bool
	seenNodes atomic.Int64
	stop      context.CancelFunc
	stopped   chan struct{}
}

// New returns a limiter, whether or not Redis answers. Give the client
// ContextTimeoutEnabled, so that the timeout holds, and MaxRetries -1, so that
// nothing is charged twice.
func New(client redis.Scripter, config Config) *Limiter {
	return newLimiter(client, config, realScripts, sinceStart)
}

func newLimiter(client redis.Scripter, config Config, scripts scripts, clock func() float64) *Limiter {
	config.Timeout = cmp.Or(config.Timeout, 200*time.Millisecond)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	l := &Limiter{config: config, prefix: "limit:{" + cmp.Or(config.Namespace, "default") + "}:", stopped: make(chan struct{})}
	if config.Nodes == nil {
		config.Nodes = func(string) int { return int(l.seenNodes.Load()) }
	}
	l.remote = &remote{redis: client, scripts: scripts, clock: clock, prefix: l.prefix, node: rand.Text()}
	l.local = newLocal(cmp.Or(config.LocalKeys, 100_000), config.Nodes, clock)

	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	go l.watch(ctx)
	return l
}

var start = time.Now()

func sinceStart() float64 { return float64(time.Since(start).Microseconds()) }

// Close stops the limiter's watch on Redis. It leaves the client open.
func (l *Limiter) Close() {
	l.stop()
	<-l.stopped
}

// Local reports whether local memory is deciding, for want of Redis.
func (l *Limiter) Local() bool { return l.fallen.Load() }

// Hit is a charge to one value of one rule.
type Hit struct {
	Rule  Rule
	Value string
	// Cost is the hit's weight. The default is 1.
	Cost int64
}

// Decision is the answer to [Limiter.Allow].
type Decision struct {
	Allowed bool
	// Index is the place of the hit that refused, with the longest wait; or else of
	// the one with the least left. Rule is that hit's.
	Index int
	Rule  Rule
	// Remaining is what that hit's limit has left.
	Remaining int64
	// RetryAfter is when a refused call would pass, if no other came first.
	RetryAfter time.Duration
	// Delay is how long an allowed caller has to wait for its time in a [LeakyBucket].
	Delay time.Duration
	// Local means that local memory decided.
	Local bool

	call *call
}

// ErrCostTooHigh means that a cost is above its limit, so that no wait would help.
var ErrCostTooHigh = errors.New("the cost is above the limit")

// Allow charges every hit, or none: a refusal records nothing. Its error is
// [ErrCostTooHigh], ctx's, or about a bad rule, and never Redis's.
func (l *Limiter) Allow(ctx context.Context, hits ...Hit) (Decision, error) {
	if len(hits) == 0 {
		return Decision{Allowed: true}, nil
	}
	c, err := l.decide(ctx, Group{Shared: hits, Items: oneItem})
	if err != nil {
		return Decision{}, err
	}
	d := Decision{Allowed: c.decided == 1, Index: c.hit, Rule: hits[c.hit].Rule, Remaining: max(c.remaining, 0), Local: c.local, call: c}
	switch {
	case d.Allowed:
		d.Delay = duration(c.delay)
	case c.wait == never:
		return d, fmt.Errorf("%w of %s", ErrCostTooHigh, d.Rule.Name)
	default:
		d.RetryAfter = duration(c.wait)
	}
	return d, nil
}

var oneItem = []Item{{}}

// Wait is [Limiter.Allow] that waits until the hits pass, and then for their delay.
func (l *Limiter) Wait(ctx context.Context, hits ...Hit) error {
	for {
		d, err := l.Allow(ctx, hits...)
		if err == nil {
			err = pause.For(ctx, d.RetryAfter+d.Delay)
		}
		if err != nil || d.Allowed {
			return err
		}
	}
}
