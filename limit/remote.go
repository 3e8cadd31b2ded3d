package limit

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// remote is the Redis side.
type remote struct {
	redis        redis.Scripter
	scripts      scripts
	clock        func() float64
	prefix, node string
	// ahead is at least how far Redis's clock is ahead of ours, or 0 before the first reply.
	ahead atomic.Int64
	bound atomic.Pointer[bound]
}

// bound is a context that is left to run out.
type bound struct {
	context.Context
	cancel   context.CancelFunc
	deadline time.Time
}

// bounded returns a context that ends after timeout, or up to a twentieth sooner, and
// how long that is. Trips that follow closely share one, which spares each its timers.
func (r *remote) bounded(timeout time.Duration) (context.Context, time.Duration) {
	now := time.Now()
	if last := r.bound.Load(); last != nil {
		if left := last.deadline.Sub(now); left <= timeout && left > timeout-timeout/20 {
			return last, left
		}
	}
	next := &bound{deadline: now.Add(timeout)}
	next.Context, next.cancel = context.WithDeadline(context.Background(), next.deadline)
	r.bound.Store(next)
	return next, timeout
}

// run returns Redis's time, and the rest of the reply.
func (r *remote) run(ctx context.Context, script *redis.Script, keys []string, in *input, more ...any) (float64, []any, error) {
	sent := r.clock()
	reply, err := script.Run(ctx, r.redis, keys, append([]any{in.encode()}, more...)...).Slice()
	if err != nil {
		return 0, nil, err
	}
	now, ok := reply[0].(int64)
	if !ok {
		return 0, nil, fmt.Errorf("a script answered %T", reply[0])
	}
	r.ahead.Store(now - int64(sent))
	return float64(now), reply[1:], nil
}

// amount is so much under one key.
type amount struct {
	key    string
	gauge  gauge
	amount float64
	id     uint64
}

func (r *remote) refund(ctx context.Context, chargedAt float64, amounts []amount) error {
	var in input
	var keys []string
	in.add(chargedAt)
	for _, a := range amounts {
		keys = append(keys, a.key)
		in.add(in.rule(a.gauge), a.amount, float64(a.id))
	}
	_, _, err := r.run(ctx, r.scripts.refund, keys, &in)
	return err
}

// merge adds amounts, whether or not they fit: once for each name, however often it is called.
func (r *remote) merge(ctx context.Context, name string, amounts []amount) error {
	var in input
	var keys []string
	in.add(0, 0)
	for _, a := range amounts {
		keys = append(keys, a.key)
		in.add(in.rule(a.gauge), a.amount, math.MaxFloat64)
		in.addText(nil)
	}
	_, _, err := r.run(ctx, r.scripts.charge, append(keys, r.prefix+":merged:"+name), &in, "once") // no rule's name is empty
	return err
}

// beat returns how many nodes have beaten lately.
func (r *remote) beat(ctx context.Context, lately time.Duration) (int64, error) {
	var in input
	in.add(float64(lately.Microseconds()))
	_, reply, err := r.run(ctx, r.scripts.beat, []string{r.prefix + ":nodes"}, &in, r.node)
	if err != nil {
		return 0, err
	}
	nodes, _ := reply[0].(int64)
	return nodes, nil
}
