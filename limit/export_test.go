package limit

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// Clock is a time that a test moves, for Redis and for local memory alike.
type Clock struct {
	client redis.UniversalClient
	micros atomic.Int64
}

var clockScripts = newScripts(func(source string) string {
	source = strings.Replace(source, "call('TIME')", "{ 0, call('GET', 'clock') }", 1)
	// Keys expire by the real time, which has nothing to do with this one.
	return strings.NewReplacer("'PX', life", "'PX', 3600000", ", input[rule + 4])", ", 3600000)").Replace(source)
})

func NewClock(client redis.UniversalClient) *Clock {
	c := &Clock{client: client}
	c.Advance(time.Hour)
	return c
}

func (c *Clock) Now() int64 { return c.micros.Load() }

func (c *Clock) Advance(by time.Duration) {
	if err := c.client.Set(context.Background(), "clock", c.micros.Add(by.Microseconds()), 0).Err(); err != nil {
		panic(err)
	}
}

func (c *Clock) New(client redis.Scripter, config Config) *Limiter {
	return newLimiter(client, config, clockScripts, func() float64 { return float64(c.Now()) })
}

func (l *Limiter) SeenNodes() int64 { return l.seenNodes.Load() }
