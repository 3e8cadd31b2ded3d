package lock_test

import (
	"context"
	"errors"
	"log"

	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/lock"
)

func Example() {
	var nodes []redis.UniversalClient
	for _, address := range []string{"redis-a:6379", "redis-b:6379", "redis-c:6379"} {
		nodes = append(nodes, redis.NewClient(&redis.Options{Addr: address, ContextTimeoutEnabled: true, MaxRetries: -1}))
	}
	locker := lock.New(nodes, lock.Config{Namespace: "shop"})
	defer locker.Close()

	switch held, err := locker.TryLock(context.Background(), "report"); {
	case errors.Is(err, lock.ErrHeld):
		log.Print("another node is at it")
	case err != nil:
		log.Print("nobody can tell: ", err)
	default:
		defer held.Unlock()
		// Work under held.Context(), and write with: UPDATE … SET token = $1 WHERE token <= $1
		log.Print("writing the report under token ", held.Token())
	}
}
