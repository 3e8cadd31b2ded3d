package outbox

import (
	"context"

	"github.com/volley/volley/internal/pgnotify"
)

const notifyChannel = "volley_outbox"

// Listen returns a channel for [RelayConfig.Wake], which gets a value whenever
// there may be something to publish. It keeps one connection to the database
// until ctx ends. It is only a hint: what it misses, the relay's poll finds.
func Listen(ctx context.Context, databaseURL string) <-chan struct{} {
	bell := pgnotify.NewBell()
	pgnotify.Listen(ctx, databaseURL, notifyChannel, bell.Ring)
	return bell
}
