// Package limit holds limits across a fleet, on Redis and on Redis's clock:
// sliding windows for quotas, and a leaky bucket for pace.
//
// Keys read limit:<algorithm>:<rule>:<value>, and expire by themselves.
package limit

import (
	"github.com/redis/go-redis/v9"
)

// Limiter decides against the counts in one Redis. It is safe for concurrent use.
type Limiter struct {
	redis redis.Scripter
}

// New returns a limiter. Give the client ContextTimeoutEnabled and MaxRetries -1.
func New(client redis.Scripter) *Limiter { return &Limiter{redis: client} }

func key(algorithm, rule, value string) string {
	return "limit:" + algorithm + ":" + rule + ":" + value
}
