package limit_test

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/limit"
)

// Nothing listens at this address, so the example also shows the rules holding without Redis.
func Example() {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:1", ContextTimeoutEnabled: true, MaxRetries: -1, DialerRetries: 1})
	defer client.Close()
	limiter := limit.New(client, limit.Config{Namespace: "shop"})
	defer limiter.Close()

	perUser := limit.Rule{Name: "user", Limit: 2, Window: time.Minute}
	overall := limit.Rule{Name: "all", Algorithm: limit.TokenBucket, Limit: 100, Window: time.Second, Shared: true}
	for range 3 {
		decision, err := limiter.Allow(context.Background(), limit.Hit{Rule: perUser, Value: "ada"}, limit.Hit{Rule: overall})
		fmt.Println(decision.Allowed, decision.Rule.Name, decision.Remaining, decision.RetryAfter.Round(time.Minute), err)
	}
	// Output:
	// true user 1 0s <nil>
	// true user 0 0s <nil>
	// false user 0 1m0s <nil>
}
