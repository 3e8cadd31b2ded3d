package outbox

import (
	"context"
	"time"

	"github.com/lib/pq"
)

const notifyChannel = "volley_outbox"

// Listen returns a channel for [RelayConfig.Wake], which gets a value whenever
// there may be something to publish. It keeps one connection to the database
// until ctx ends. It is only a hint: what it misses, the relay's poll finds.
func Listen(ctx context.Context, databaseURL string) <-chan struct{} {
	listener := pq.NewListener(databaseURL, time.Second, 5*time.Second, nil)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() { _ = listener.Listen(notifyChannel) }() // waits for the connection

	wake := make(chan struct{}, 1)
	go func() {
		for range listener.Notify {
			select {
			case wake <- struct{}{}:
			default:
			}
		}
	}()
	return wake
}
