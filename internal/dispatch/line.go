package dispatch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/live"

	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/internal/policy"
	"github.com/volley/volley/limit"
	"github.com/volley/volley/sms"
)

// Any T seconds may carry rate × (T + 0.1) parts. That tenth of a second is
// spent on these two, and the rest left for the way to the carrier.
const (
	// groupPace is how much of the pace one group may take, and send at once.
	groupPace = 25 * time.Millisecond
	// slotTolerance is how late after its slot a group may still go.
	slotTolerance = 45 * time.Millisecond
)

// throttleRest is how long a worker leaves a channel alone after a throttle.
const throttleRest = time.Second

// line is one worker's way into a channel, which its turns share. One turn at a
// time stands at its head, waits for room in the window and for the pace, and
// takes its group through.
type line struct {
	channel  sms.Channel
	info     sms.Info
	policy   *policy.Policy
	settings *live.Copy[channel.Settings]
	breaker  *breaker

	entrance
	// unanswered counts the parts that are marked and have no answer; at most the window.
	unanswered atomic.Int64
	// unrecorded counts the messages that a crash would leave unknown; at most twice the window.
	unrecorded atomic.Int64
	freed      chan struct{}
	restUntil  atomic.Pointer[time.Time]
}

func newLine(c sms.Channel, config Config) *line {
	return &line{
		channel: c, info: c.Info(), policy: config.Policy, settings: config.Settings,
		breaker: newBreaker(c.Info().Name, config.Logger), freed: make(chan struct{}, 1),
	}
}

func (l *line) setting() channel.Setting { return (*l.settings.Get())[l.info.Name] }

func (l *line) rate() float64 { return l.setting().RateOf(&l.info) }

// up reports whether the channel has a link, and no operator has paused it.
func (l *line) up() bool { return l.channel.Ready() && !l.setting().Paused }

// lineState is how many messages a line takes: none, one or all.
type lineState uint8

const (
	shut lineState = iota
	probing
	flowing
)

func (l *line) state() lineState {
	switch {
	case !l.up():
		return shut
	case l.breaker.closed():
		return flowing
	case l.breaker.wantsProbe():
		return probing
	}
	return shut
}

// weight is the room that a message takes. One with more parts than the window
// takes all of it, and the channel feeds its parts in.
func (l *line) weight(m outgoing) int { return min(m.parts, l.info.Window) }

// awaitRoom returns how many of the waiting messages can go at once: at least one.
// Only the turn at the head may call it.
func (l *line) awaitRoom(ctx context.Context, waiting []outgoing) (int, error) {
	for {
		if until := l.restUntil.Load(); until != nil && time.Now().Before(*until) {
			if err := pause.For(ctx, time.Until(*until)); err != nil {
				return 0, err
			}
			continue
		}
		if count := l.fit(waiting); count > 0 {
			return count, nil
		}
		select {
		case <-l.freed:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (l *line) fit(waiting []outgoing) (count int) {
	room, rate := l.info.Window-int(l.unanswered.Load()), l.rate()
	most := min(len(waiting), 2*l.info.Window-int(l.unrecorded.Load()))
	for parts := 0; count < most; count++ {
		room, parts = room-l.weight(waiting[count]), parts+waiting[count].parts
		if room < 0 || count > 0 && rate > 0 && float64(parts) > rate*groupPace.Seconds() {
			break
		}
	}
	return count
}

func (l *line) weightOf(group []outgoing) (weight int) {
	for _, m := range group {
		weight += l.weight(m)
	}
	return weight
}

// take counts a group into the window, before it is marked.
func (l *line) take(group []outgoing) {
	l.unanswered.Add(int64(l.weightOf(group)))
	l.unrecorded.Add(int64(len(group)))
}

// free gives back the weight of messages that were answered, and the count of those that were recorded.
func (l *line) free(answeredWeight, recorded int) {
	l.unanswered.Add(-int64(answeredWeight))
	l.unrecorded.Add(-int64(recorded))
	select {
	case l.freed <- struct{}{}:
	default:
	}
}

func (l *line) rest() { l.restUntil.Store(new(time.Now().Add(throttleRest))) }

// slot is a group's place in the fleet's pace. The zero slot is never missed.
type slot struct{ deadline time.Time }

func (s slot) missed() bool { return !s.deadline.IsZero() && time.Now().After(s.deadline) }

// awaitSlot books the pace for a group, and waits until its time has come.
func (l *line) awaitSlot(ctx context.Context, group []outgoing) (slot, error) {
	rate := l.rate()
	if rate == 0 || len(group) == 0 {
		return slot{}, nil
	}
	parts := 0
	for _, m := range group {
		parts += m.parts
	}
	pace := policy.Pace(policy.PaceCounter, l.policy.SharedRate(rate))
	for {
		asked := time.Now()
		decision, err := l.policy.Limiter.Allow(ctx, limit.Hit{Rule: pace, Value: l.info.Name, Cost: int64(parts)})
		if err == nil {
			err = pause.For(ctx, decision.Delay+decision.RetryAfter)
		}
		if err != nil || decision.Allowed {
			return slot{asked.Add(decision.Delay + slotTolerance)}, err
		}
	}
}
