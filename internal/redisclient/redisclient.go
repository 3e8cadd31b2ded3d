// Package redisclient opens Redis clients that keep to their deadlines.
package redisclient

import (
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
)

// Open returns a client for address. It does not connect.
func Open(address string) (*redis.Client, error) {
	options, err := redis.ParseURL(address)
	if err != nil {
		// The parser's own error may quote the password.
		return nil, errors.New("not an address like redis://:PASSWORD@HOST:6379/0")
	}
	// By default the client ignores contexts, and repeats a script that timed out.
	options.ContextTimeoutEnabled = true
	options.MaxRetries = -1
	options.DialerRetries = 1
	options.DialTimeout, options.ReadTimeout, options.WriteTimeout = time.Second, 2*time.Second, 2*time.Second
	return redis.NewClient(options), nil
}
