// Package pgnotify turns PostgreSQL's NOTIFY into wake-ups.
package pgnotify

import (
	"context"
	"time"

	"github.com/lib/pq"
)

// Listen calls wake at each notification on a channel, and after each reconnection,
// until ctx ends. It is only a hint, and needs a poll behind it.
func Listen(ctx context.Context, databaseURL, channel string, wake func()) {
	listener := pq.NewListener(databaseURL, time.Second, 5*time.Second, nil)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() { _ = listener.Listen(channel) }() // waits for the connection
	go func() {
		for range listener.Notify {
			wake()
		}
	}()
}

// Bell holds at most one wake-up.
type Bell chan struct{}

// NewBell returns a silent bell.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
