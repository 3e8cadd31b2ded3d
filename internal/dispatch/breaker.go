package dispatch

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/volley/volley/sms"
)

const (
	// A breaker opens when the failures since the last sound answer weigh this much.
	tripWeight = 30
	// holdFor is the time between probes. It doubles, up to longestHold, while they get no answer, since each of those is a message lost.
	holdFor, longestHold = 2 * time.Second, 16 * time.Second
)

var errUndecided = errors.New("no answer has told how the channel is")

// breaker holds a channel that fails whatever it is given, and lets single messages through to probe it.
type breaker struct {
	circuit *gobreaker.TwoStepCircuitBreaker[struct{}]

	mu        sync.Mutex
	weight    int
	cause     string
	hold      time.Duration
	heldUntil time.Time
}

func newBreaker(channel string, logger *slog.Logger) *breaker {
	b := &breaker{}
	b.circuit = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     holdFor,
		IsExcluded:  func(err error) bool { return errors.Is(err, errUndecided) },
		ReadyToTrip: func(gobreaker.Counts) bool { weight, _, _ := b.trouble(); return weight >= tripWeight },
		OnStateChange: func(_ string, from, to gobreaker.State) {
			if _, cause, _ := b.trouble(); from == gobreaker.StateClosed {
				logger.Error("a channel is held until a probe gets through", "channel", channel, "cause", cause)
			} else if to == gobreaker.StateClosed {
				logger.Info("a held channel works again", "channel", channel)
			}
		},
	})
	return b
}

func (b *breaker) trouble() (weight int, cause string, heldUntil time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.weight, b.cause, b.heldUntil
}

func (b *breaker) closed() bool { return b.circuit.State() == gobreaker.StateClosed }

// wantsProbe reports whether a held channel would take one message.
func (b *breaker) wantsProbe() bool {
	_, _, heldUntil := b.trouble()
	counts := b.circuit.Counts()
	return b.circuit.State() == gobreaker.StateHalfOpen && counts.Requests == counts.TotalExclusions && time.Now().After(heldUntil)
}

// pass is one group's way through a breaker. It has to be ended.
type pass struct {
	breaker *breaker
	probe   bool
	done    func(error)
	verdict error
}

// admit returns nil while the channel is held.
func (b *breaker) admit() *pass {
	probe := !b.closed()
	if probe && !b.wantsProbe() {
		return nil
	}
	done, err := b.circuit.Allow()
	if err != nil {
		return nil
	}
	return &pass{breaker: b, probe: probe, done: done, verdict: errUndecided}
}

// note weighs the answer to a message at one of its attempts.
func (p *pass) note(result *sms.Result, attempt int) {
	b := p.breaker
	b.mu.Lock()
	defer b.mu.Unlock()
	switch result.Outcome {
	case sms.Accepted, sms.Rejected, sms.OptedOut:
		b.weight, b.hold, p.verdict = 0, 0, nil
		return
	case sms.Temporary:
		if attempt == 1 { // a message that fails again says more of itself than of the channel
			b.weight++
		}
	case sms.Unknown:
		if b.weight += tripWeight / 10; p.probe {
			b.hold = min(max(2*b.hold, 2*holdFor), longestHold)
			b.heldUntil = time.Now().Add(b.hold)
		}
	case sms.AccountFault, sms.Unavailable:
		if result.Detail == "" {
			return
		}
		b.weight += tripWeight / 3
	default:
		return
	}
	b.cause, p.verdict = result.Detail, errors.New(result.Detail)
}

func (p *pass) end() { p.done(p.verdict) }
