// Package smpp is a channel over SMPP 3.4: binds that share a window of
// unanswered submits, take in receipts and replies, and come back by themselves.
package smpp

import (
	"context"
	"log/slog"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/internal/pdu"
)

const maxRebindDelay = 10 * time.Second

// Channel implements [sms.Channel].
type Channel struct {
	config config
	env    sms.Env
	logger *slog.Logger
	// window holds a token for each unanswered submit.
	window   chan struct{}
	sessions []atomic.Pointer[session]
	turn     atomic.Uint32
	inbox    inbox

	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open returns the channel for an smpp:// or smpp+tls:// URL. It binds in the
// background, and is not ready until it has.
func Open(address *url.URL, env sms.Env) (*Channel, error) {
	config, err := parseConfig(address)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	c := &Channel{
		config: config, env: env, logger: env.Logger.With("channel", config.info.Name), stop: stop,
		window: make(chan struct{}, config.info.Window), sessions: make([]atomic.Pointer[session], config.senders()),
	}
	for place := range config.binds {
		c.running.Go(func() { c.stayBound(ctx, place) })
	}
	return c, nil
}

// Describe checks a URL, and does not bind.
func Describe(address *url.URL) (sms.Info, error) {
	config, err := parseConfig(address)
	return config.info, err
}

// Info implements [sms.Channel].
func (c *Channel) Info() sms.Info { return c.config.info }

// Ready implements [sms.Channel].
func (c *Channel) Ready() bool { return c.sessionFrom(0) != nil }

// sessionFrom returns the first session from a place on that can send, or nil.
func (c *Channel) sessionFrom(place uint32) *session {
	for i := range uint32(len(c.sessions)) {
		if s := c.sessions[(place+i)%uint32(len(c.sessions))].Load(); s.isOpen() {
			return s
		}
	}
	return nil
}

// Close unbinds.
func (c *Channel) Close() error {
	c.stop()
	c.running.Wait()
	return nil
}

func (c *Channel) stayBound(ctx context.Context, place int) {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = 200*time.Millisecond, maxRebindDelay
	for {
		s, err := c.bind(ctx, c.config.binds[place])
		if err == nil {
			c.logger.Info("bound to the SMSC")
			if c.config.binds[place] != pdu.BindReceiver {
				c.sessions[place].Store(s)
			}
			err = s.serve(ctx)
			// An SMSC that binds and then drops every link must not be hammered.
			if s.tookMessages.Load() {
				delays.Reset()
			}
		}
		if ctx.Err() != nil {
			return
		}
		c.logger.Warn("no link to the SMSC; will bind again", "error", err)
		if pause.For(ctx, delays.NextBackOff()) != nil {
			return
		}
	}
}
