// Package smpp is a channel over SMPP 3.4: one transceiver bind, with a window
// of unanswered submits, that binds again by itself.
package smpp

import (
	"context"
	"log/slog"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/sms"
)

const maxRebindDelay = 10 * time.Second

// Channel implements [sms.Channel].
type Channel struct {
	config  config
	logger  *slog.Logger
	session atomic.Pointer[session]
	stop    context.CancelFunc
	stopped chan struct{}
}

// Open returns the channel for an smpp:// URL. It binds in the background, and
// is not ready until it has.
func Open(address *url.URL, logger *slog.Logger) (*Channel, error) {
	config, err := parseConfig(address)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	c := &Channel{config: config, logger: logger.With("channel", config.info.Name), stop: stop, stopped: make(chan struct{})}
	go c.stayBound(ctx)
	return c, nil
}

// Info implements [sms.Channel].
func (c *Channel) Info() sms.Info { return c.config.info }

// Ready implements [sms.Channel].
func (c *Channel) Ready() bool { return c.session.Load().isOpen() }

// Close unbinds.
func (c *Channel) Close() error {
	c.stop()
	<-c.stopped
	return nil
}

func (c *Channel) stayBound(ctx context.Context) {
	defer close(c.stopped)
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = 200*time.Millisecond, maxRebindDelay
	for {
		s, err := bind(ctx, c.config)
		if err == nil {
			c.logger.Info("bound to the SMSC")
			c.session.Store(s)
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
