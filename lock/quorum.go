package lock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	// claimScript both takes and renews, so it is safe to repeat, and a node that
	// was restarted votes for the holder again.
	claimScript = redis.NewScript(`
		local owner = redis.call('GET', KEYS[1])
		if owner and owner ~= ARGV[1] then return 0 end
		redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
		return 1`)
	releaseScript = redis.NewScript(`
		if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
		return redis.call('DEL', KEYS[1])`)
)

type vote struct {
	granted bool
	err     error
}

// ask runs a script on every node at once. Each node has its time to answer
// whatever happens to ctx, so that no request is cut off half way.
func (l *Lock) ask(ctx context.Context, script *redis.Script) <-chan vote {
	lease := l.locker.config.Lease
	votes := make(chan vote, len(l.locker.nodes))
	for _, node := range l.locker.nodes {
		l.requests.Go(func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(lease/4, time.Second))
			defer cancel()
			granted, err := script.Run(ctx, node, []string{l.key}, l.owner, lease.Milliseconds()).Bool()
			votes <- vote{granted, err}
		})
	}
	return votes
}

// claim returns as soon as a majority has granted the lease, with the time
// until which that is certain.
func (l *Lock) claim(ctx context.Context) (validUntil time.Time, err error) {
	lease, nodes := l.locker.config.Lease, len(l.locker.nodes)
	clockDrift := lease/100 + 2*time.Millisecond
	validUntil = time.Now().Add(lease - clockDrift)

	votes := l.ask(ctx, claimScript)
	quorum, granted := nodes/2+1, 0
	var failures []error
	for range nodes {
		switch vote := <-votes; {
		case vote.err != nil:
			failures = append(failures, vote.err)
		case vote.granted:
			granted++
		}
		if granted == quorum && time.Now().Before(validUntil) {
			return validUntil, nil
		}
	}
	if granted < quorum && nodes-len(failures) >= quorum {
		return time.Time{}, ErrHeld
	}
	return time.Time{}, fmt.Errorf("%w: %w", ErrNoQuorum, errors.Join(append(failures, errors.New("too few answered in time"))...))
}

// release takes back our votes. It lets earlier requests land first, or a late
// one would leave a key behind.
func (l *Lock) release(ctx context.Context) {
	l.requests.Wait()
	l.ask(ctx, releaseScript)
	l.requests.Wait()
}
