package limit

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

// Bucket is a leaky bucket: what is poured in leaves evenly, with no burst.
type Bucket struct {
	Rule  string
	Value string
	// Rate is what leaves in a second.
	Rate float64
}

// The key holds the microsecond at which the bucket will be empty.
var bucketScript = redis.NewScript(`
	local clock = redis.call('TIME')
	local now = clock[1] * 1000000 + clock[2]
	local start = math.max(now, tonumber(redis.call('GET', KEYS[1])) or 0)
	local empty = start + math.ceil(tonumber(ARGV[1]))
	redis.call('SET', KEYS[1], string.format('%d', empty), 'PX', math.ceil((empty - now) / 1000) + 1000)
	return start - now`)

// Reserve books the bucket's next cost/Rate seconds, and returns how long it is
// until they begin. Time that is booked and not used is lost, not saved up.
func (l *Limiter) Reserve(ctx context.Context, bucket Bucket, cost int) (time.Duration, error) {
	keys := []string{key("leaky", bucket.Rule, bucket.Value)}
	wait, err := bucketScript.Run(ctx, l.redis, keys, float64(cost)/bucket.Rate*1e6).Int64()
	if err != nil {
		return 0, fmt.Errorf("reserve pace: %w", err)
	}
	return time.Duration(wait) * time.Microsecond, nil
}
