// Package sandbox is a channel that sends nothing. It accepts every message,
// but for a few numbers that each show one kind of failure.
package sandbox

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/volley/volley/sms"
)

// The numbers that fail. They are valid, and belong to nobody.
const (
	// Rejected is refused for good.
	Rejected sms.Number = 15005559001
	// AlwaysFails has a temporary failure at every attempt.
	AlwaysFails sms.Number = 15005559002
	// FailsUntilReplayed has a temporary failure at its first four attempts.
	FailsUntilReplayed sms.Number = 15005559003
	// FailsOnce has a temporary failure at its first attempt.
	FailsOnce sms.Number = 15005559004
	// Throttled is throttled once, and then accepted.
	Throttled sms.Number = 15005559005
	// Unanswered loses its answer.
	Unanswered sms.Number = 15005559006
	// OptedOut has told the carrier to stop.
	OptedOut sms.Number = 15005559007
	// Undelivered is accepted, and its receipt says that it did not arrive.
	Undelivered sms.Number = 15005559008
)

// Channel implements [sms.Channel].
type Channel struct {
	info      sms.Info
	env       sms.Env
	receipts  bool
	lastID    atomic.Uint64
	throttled sync.Map // the ids of messages that have been throttled and not yet sent
}

// Open returns the channel for a sandbox:// URL.
func Open(address *url.URL, env sms.Env) (*Channel, error) {
	info, infoErr := sms.ParseInfo(address.Query(), sms.Info{Name: "sandbox", Window: 1000, Sandbox: true}, "receipts")
	receipts, err := sms.ParseChoice(address.Query(), "receipts", "false", "true")
	if err := errors.Join(infoErr, err); err != nil {
		return nil, err
	}
	c := &Channel{info: info, env: env, receipts: receipts == "true"}
	c.lastID.Store(rand.Uint64() >> 1)
	return c, nil
}

// Info implements [sms.Channel].
func (c *Channel) Info() sms.Info { return c.info }

// Ready implements [sms.Channel].
func (c *Channel) Ready() bool { return true }

// Close implements [sms.Channel].
func (c *Channel) Close() error { return nil }

// Send implements [sms.Channel]. Like a carrier, it gives each part an id.
func (c *Channel) Send(ctx context.Context, messages []sms.Message, report func([]sms.Result)) {
	results := make([]sms.Result, len(messages))
	for i, message := range messages {
		result := &results[i]
		if result.Index = i; ctx.Err() != nil {
			result.Outcome = sms.Unavailable
			continue
		}
		if result.Outcome, result.Detail = c.answer(message); result.Outcome != sms.Accepted {
			continue
		}
		for range sms.CountParts(message.To, message.Text) {
			result.CarrierIDs = append(result.CarrierIDs, strconv.FormatUint(c.lastID.Add(1), 16))
		}
	}
	var inbound sms.Inbound
	for i := 0; c.receipts && i < len(messages); i++ {
		receipt := sms.Receipt{MessageID: messages[i].ID, Delivery: sms.Delivered}
		if messages[i].To == Undelivered {
			receipt.Delivery, receipt.Detail = sms.Undelivered, "the sandbox does not deliver to this number"
		}
		if outcome := results[i].Outcome; outcome == sms.Accepted || outcome == sms.Unknown {
			inbound.Receipts = append(inbound.Receipts, receipt)
		}
	}
	if report(results); len(inbound.Receipts) > 0 {
		if err := c.env.Receive(ctx, c.info, inbound); err != nil {
			c.env.Logger.Warn("the sandbox's receipts were not stored", "error", err)
		}
	}
}

func (c *Channel) answer(message sms.Message) (sms.Outcome, string) {
	switch to := message.To; {
	case to == Rejected:
		return sms.Rejected, "the sandbox refuses this number"
	case to == AlwaysFails, to == FailsUntilReplayed && message.Attempt <= 4, to == FailsOnce && message.Attempt == 1:
		return sms.Temporary, "the sandbox has a temporary failure for this number"
	case to == OptedOut:
		return sms.OptedOut, "the sandbox says that this number has opted out"
	case to == Unanswered:
		return sms.Unknown, "the sandbox loses the answer for this number"
	case to == Throttled:
		if _, again := c.throttled.LoadAndDelete(message.ID); !again {
			c.throttled.Store(message.ID, true)
			return sms.Throttled, "the sandbox throttles this number once"
		}
	}
	return sms.Accepted, ""
}
