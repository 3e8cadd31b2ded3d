// Package pause is a sleep that a context can end.
package pause

import (
	"context"
	"time"
)

// For waits for length, or returns ctx's error when that ends first. A length
// of zero or less is no wait, and never an error.
func For(ctx context.Context, length time.Duration) error {
	if length <= 0 {
		return nil
	}
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
