package lock_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/lock"
)

func (n *nodes) awaitLine(t *testing.T, length int64) {
	t.Helper()
	testenv.Eventually(t, fmt.Sprint("a line of ", length), func() bool {
		return !slices.ContainsFunc(n.direct, func(client redis.UniversalClient) bool { return client.ZCard(t.Context(), lineKey).Val() != length })
	})
}

func TestAFairLockServesInOrderPastTheDeadAndTheImpatient(t *testing.T) {
	n := nodesWith(t, lock.Config{Fair: true})
	held, err := newLocker(t, n.direct, lock.Config{}).TryLock(t.Context(), "name") // unfair, and so not in the line
	testenv.Check(t, err)
	var order []int
	var waiters sync.WaitGroup
	impatient, leave := context.WithCancel(t.Context())
	for i := range 8 {
		ctx := t.Context()
		if i == 3 {
			ctx = impatient
		}
		waiters.Go(func() {
			_ = []*lock.Locker{n.sound, n.faulty}[i%2].Do(ctx, "name", func(context.Context) error {
				n.direct[0].RPush(t.Context(), "order", i)
				return nil
			})
		})
		n.awaitLine(t, int64(i+1))
		time.Sleep(50 * time.Millisecond) // a ticket is only as exact as a round trip
	}
	leave()
	n.awaitLine(t, 7)
	for _, client := range n.direct {
		for dead := range 20 {
			client.ZAdd(t.Context(), lineKey, redis.Z{Score: 1, Member: dead})
			client.ZAdd(t.Context(), liveKey, redis.Z{Score: float64(time.Now().Add(3 * time.Second).UnixMilli()), Member: dead})
		}
	}
	held.Unlock()
	wantRefusal(t, n.sound, lock.ErrHeld) // free, but not for a newcomer
	waiters.Wait()
	testenv.Check(t, n.direct[0].LRange(t.Context(), "order", 0, -1).ScanSlice(&order))
	if !slices.Equal(order, []int{0, 1, 2, 4, 5, 6, 7}) {
		t.Errorf("served %v", order)
	}
}

func TestAReleaseWakesTheNextWaiter(t *testing.T) {
	for _, fair := range []bool{false, true} {
		t.Run(fmt.Sprint("fair ", fair), func(t *testing.T) {
			n := nodesWith(t, lock.Config{Fair: fair})
			// By retries alone, at 250 ms or more each, this would outlast the context.
			ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
			defer cancel()
			held, lockers := mustLock(t, n.sound), []*lock.Locker{n.faulty, n.sound}
			for i := range int(testenv.Patience / (240 * time.Millisecond)) {
				next := make(chan *lock.Lock)
				go func() { l, _ := lockers[i%2].Lock(ctx, "name"); next <- l }()
				for n.direct[0].ZCard(ctx, lineKey).Val() < map[bool]int64{false: 1, true: 2}[fair] && ctx.Err() == nil {
					time.Sleep(time.Millisecond)
				}
				time.Sleep(2 * time.Millisecond)
				if held.Unlock(); ctx.Err() != nil {
					t.Fatalf("only %d hand-overs", i)
				} else if held = <-next; held == nil {
					t.Fatalf("hand-over %d failed", i)
				}
			}
			held.Unlock()
		})
	}
}

func TestWaitingEndsAndIsMeasured(t *testing.T) {
	const wait = 100 * time.Millisecond
	var events []lock.Event
	n := nodesWith(t, lock.Config{MaxWait: wait, Observe: func(e lock.Event) { events = append(events, e) }})
	held := mustLock(t, n.sound)
	if _, err := n.faulty.Lock(t.Context(), "name"); !errors.Is(err, lock.ErrHeld) {
		t.Errorf("got %v", err)
	}
	n.awaitLine(t, 0)
	held.Unlock()
	if len(events) != 3 || events[0].Contended || events[0].Err != nil ||
		!events[1].Contended || events[1].Took < wait || events[1].Err == nil || !events[2].Hold || events[2].Took < wait {
		t.Errorf("got %+v", events)
	}
	n.proxies[0].Cut()
	n.proxies[1].Cut()
	if _, err := n.faulty.Lock(t.Context(), "name"); !errors.Is(err, lock.ErrNoQuorum) {
		t.Errorf("got %v", err)
	}
}
