// Package policy puts the live rules, bans and word lists in front of calls and of messages.
package policy

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/pulse"
	"github.com/volley/volley/internal/telemetry"

	"github.com/volley/volley/internal/wordlist"

	"github.com/jmoiron/sqlx"
	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/ban"
	"github.com/volley/volley/internal/live"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/rule"
	"github.com/volley/volley/limit"
)

// The limiter's names for the channels' pace, and for that of writing. No rule can have them.
const (
	PaceCounter     = "channel.pace"
	CopyPaceCounter = "copy.pace"
)

// Pace returns a rate a second that all workers share. Any number may queue for it.
func Pace(counter string, rate float64) limit.Rule {
	// Over 1,000 seconds, since a rate may have a fraction.
	return limit.Rule{Name: counter, Algorithm: limit.LeakyBucket, Shared: true, Limit: max(int64(rate*1000), 1), Window: 1000 * time.Second, Burst: 1 << 40}
}

// Config is all that a [Policy] works with.
type Config struct {
	DB           *sqlx.DB
	Hub          *live.Hub
	Roster       *node.Roster
	Redis        redis.Scripter
	RedisTimeout time.Duration
	Namespace    string
	Pulse        *pulse.Recorder
	Logger       *slog.Logger
}

// Policy is safe for concurrent use.
type Policy struct {
	Limiter *limit.Limiter
	Pulse   *pulse.Recorder

	tally  rule.Tally
	rules  *live.Copy[rule.Set]
	bans   *live.Copy[ban.Set]
	words  *live.Copy[wordlist.Lists]
	roster *node.Roster
	// lengthened has the counters whose keys have to live longer from now on.
	lengthened chan limit.Rule
	stop       context.CancelFunc
	running    sync.WaitGroup
}

// Open loads the rules and the bans. It does not need Redis to answer.
func Open(ctx context.Context, config Config) (p *Policy, err error) {
	p = &Policy{Pulse: config.Pulse, roster: config.Roster, lengthened: make(chan limit.Rule, 100)}
	if p.rules, err = live.Follow(ctx, config.Hub, live.Rules, p.loadRules); err != nil {
		return nil, err
	}
	if p.bans, err = live.Follow(ctx, config.Hub, live.Bans, ban.Load); err != nil {
		return nil, err
	}
	if p.words, err = live.Follow(ctx, config.Hub, live.Words, wordlist.Load); err != nil {
		return nil, err
	}
	p.Limiter = limit.New(config.Redis, limit.Config{
		Namespace: config.Namespace, Timeout: config.RedisTimeout, Nodes: p.nodesSharing, Logger: config.Logger,
		OnError: func(error) { telemetry.LimiterErrors.WithLabelValues().Inc() },
	})
	p.roster.FollowFallback(p.Limiter.Local)
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	p.running.Go(func() { p.tally.Run(ctx, config.DB) })
	p.running.Go(func() { p.extendCounts(ctx, config.Logger) })
	return p, nil
}

func (p *Policy) loadRules(ctx context.Context, db *sqlx.DB, before *rule.Set, after int64) (*rule.Set, error) {
	rules, err := rule.Load(ctx, db, before, after)
	// The API nodes see to it: there are few of them, and the change has come through one.
	if err == nil && before != nil && p.roster.Role() == node.API {
		for _, counter := range rules.Lengthened(before) {
			select {
			case p.lengthened <- counter:
			case <-ctx.Done():
			}
		}
	}
	return rules, err
}

func (p *Policy) extendCounts(ctx context.Context, logger *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case counter := <-p.lengthened:
			if err := p.Limiter.Extend(ctx, counter); err != nil && ctx.Err() == nil {
				logger.Warn("some counts will end as the rule's old window had them", "error", err)
			}
		}
	}
}

// Close stores the last refusals.
func (p *Policy) Close() {
	p.stop()
	p.running.Wait()
	p.Limiter.Close()
}

// nodesSharing returns how many nodes draw on a counter.
func (p *Policy) nodesSharing(counter string) int {
	switch {
	case counter == PaceCounter, counter == CopyPaceCounter:
		return p.roster.Count(node.Worker)
	case p.rules.Get().OnMessages(counter):
		return p.roster.Count(node.Worker) + p.roster.Count(node.API)
	default:
		return p.roster.Count(node.API)
	}
}

// SharedRate returns what this worker may book of the fleet's rate. Workers that have lost Redis keep
// to their shares by themselves, so the others leave those out.
func (p *Policy) SharedRate(rate float64) float64 {
	if workers := p.roster.Count(node.Worker); !p.Limiter.Local() {
		return rate * float64(max(workers-p.roster.Apart(), 1)) / float64(workers)
	}
	return rate
}

// ShareUnsettled reports whether this worker has just lost Redis, and others may still use its share of a rate.
func (p *Policy) ShareUnsettled() bool { return p.Limiter.Local() && !p.roster.KnownApart() }

// Refused counts refusals by a rule, or by what stands in for one. The merchant may be unknown.
func (p *Policy) Refused(merchantID uuid.UUID, name string, count int) {
	p.tally.Add(name, false, count)
	p.Pulse.Add(merchantID, pulse.Refusal+name, float64(count))
	telemetry.LimiterRefusals.WithLabelValues(name).Add(float64(count))
}

func observe(began time.Time, passed int) {
	telemetry.LimiterSeconds.WithLabelValues().Observe(time.Since(began).Seconds())
	telemetry.LimiterPasses.WithLabelValues().Add(float64(passed))
}

// Bans returns the bans in force.
func (p *Policy) Bans() *ban.Set { return p.bans.Get() }

// Words returns the word lists in force.
func (p *Policy) Words() wordlist.Lists { return *p.words.Get() }

// Sync makes this node's own change take hold before it is answered.
func (p *Policy) Sync(ctx context.Context) error {
	return errors.Join(p.rules.Sync(ctx), p.bans.Sync(ctx), p.words.Sync(ctx))
}
