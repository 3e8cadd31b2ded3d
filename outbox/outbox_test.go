package outbox_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/outbox"
	"github.com/volley/volley/queue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type fixture struct {
	*testing.T
	db              *sqlx.DB
	broker          *queue.Broker
	relay           *outbox.Relay
	amqpURL, prefix string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t}
	var url string
	f.db, url = testenv.Database(t)
	f.amqpURL, f.prefix = testenv.RabbitMQ(t)
	var err error
	f.broker, err = queue.New(queue.Config{URL: f.amqpURL, Prefix: f.prefix, Logger: testenv.Logger(t)})
	testenv.Check(t, err)
	t.Cleanup(f.broker.Close)
	f.relay = outbox.NewRelay(f.db.DB, f.broker, outbox.RelayConfig{
		Rooms:     func() map[string]outbox.Room { return map[string]outbox.Room{"work": {PerShare: 2, Capacity: 6}} },
		LostAfter: time.Nanosecond, Wake: outbox.Listen(t.Context(), url), Logger: testenv.Logger(t),
	})
	testenv.Go(t, f.relay.Run)
	return f
}

func (f *fixture) add(db outbox.DB, count int, share string) {
	message := outbox.Message{Queue: "work", Kind: "test", Payload: []byte("{}"), Share: share}
	testenv.Check(f, outbox.Add(f.Context(), db, slices.Repeat([]outbox.Message{message}, count)...))
}

func (f *fixture) awaitPublished(count int) {
	f.Helper()
	testenv.Eventually(f, "the relay", func() bool {
		return testenv.Count(f, f.db, `SELECT count(*) FROM volley_outbox WHERE state = 'published'`) == count
	})
}

func (f *fixture) deliveries() <-chan outbox.Pointer {
	pointers := make(chan outbox.Pointer, 100)
	testenv.Go(f, func(ctx context.Context) {
		f.broker.Consume(ctx, "work", 1, func(body []byte) queue.Verdict {
			pointer, _ := outbox.ParsePointer(body)
			pointers <- pointer
			return queue.Ack
		})
	})
	return pointers
}

func (f *fixture) claim(pointer outbox.Pointer, lease time.Duration) outbox.Claimed {
	f.Helper()
	claimed, err := f.bid(pointer, uuid.New(), lease)
	testenv.Check(f, err)
	return claimed
}

func (f *fixture) wantNotHeld(what string, err error) {
	f.Helper()
	if !errors.Is(err, outbox.ErrNotHeld) {
		f.Errorf("%s: got %v, want ErrNotHeld", what, err)
	}
}

func TestOnlyWhatCommitsIsPublishedHoweverLate(t *testing.T) {
	f := newFixture(t)
	rolledBack, late := f.db.MustBegin(), f.db.MustBegin()
	f.add(rolledBack, 1, "")
	f.add(late, 1, "")
	f.add(f.db, 1, "")
	pointers := f.deliveries()
	if id := testenv.Receive(t, pointers).ID; id != 3 {
		t.Fatalf("message %d was published before its commit", id)
	}
	testenv.Check(t, errors.Join(rolledBack.Rollback(), late.Commit()))
	if id := testenv.Receive(t, pointers).ID; id != 2 {
		t.Fatalf("got message %d", id)
	}
}

func TestADeliveryIsClaimedOnce(t *testing.T) {
	f := newFixture(t)
	f.add(f.db, 1, "")
	pointer := testenv.Receive(t, f.deliveries())
	first := f.claim(pointer, time.Hour)
	if _, err := f.bid(pointer, first.Token, time.Hour); err != nil {
		t.Errorf("repeating a claim: %v", err)
	}
	_, err := f.bid(pointer, uuid.New(), time.Hour)
	f.wantNotHeld("a second consumer", err)

	testenv.Check(t, outbox.Postpone(t.Context(), f.db, first.Lease, time.Hour, 1))
	_, err = f.bid(pointer, uuid.New(), time.Hour)
	f.wantNotHeld("the old delivery of a postponed message", err)
}

func TestAShareTakesTurns(t *testing.T) {
	f := newFixture(t)
	f.add(f.db, 5, "big")
	f.awaitPublished(2)
	f.add(f.db, 1, "small")
	f.awaitPublished(3)

	pointers := f.deliveries()
	first, _, third := testenv.Receive(t, pointers), testenv.Receive(t, pointers), testenv.Receive(t, pointers)
	if third.ID != 6 {
		t.Errorf("message %d went before the other share's", third.ID)
	}
	testenv.Check(t, outbox.Postpone(t.Context(), f.db, f.claim(first, time.Hour).Lease, 0, 0))
	if next := testenv.Receive(t, pointers); next.ID != 3 {
		t.Errorf("message %d went next, and not the oldest that waited", next.ID)
	}
}

func TestSweepTakesBackOnlyLapsedLeases(t *testing.T) {
	f := newFixture(t)
	f.add(f.db, 2, "")
	pointers := f.deliveries()
	dead, alive := f.claim(testenv.Receive(t, pointers), 0), f.claim(testenv.Receive(t, pointers), 0)
	_, err := outbox.Renew(t.Context(), f.db, []outbox.Lease{alive.Lease}, time.Hour)
	testenv.Check(t, errors.Join(err, f.relay.Sweep(t.Context())))

	if again := f.claim(testenv.Receive(t, pointers), time.Hour); again.ID != dead.ID || again.Crashes != 1 {
		t.Errorf("took back %+v", again)
	}
	f.wantNotHeld("the consumer that was given up", f.complete(dead.Lease))
	testenv.Check(t, f.complete(alive.Lease))
}

func TestSweepTellsLostMessagesFromALongQueue(t *testing.T) {
	f := newFixture(t)
	sweep := func(wantBacklog int) {
		t.Helper()
		for range 3 {
			testenv.Check(t, f.relay.Sweep(t.Context()))
			f.awaitPublished(testenv.Count(t, f.db, `SELECT count(*) FROM volley_outbox`))
		}
		if backlog, err := f.broker.Backlog(t.Context(), "work"); err != nil || backlog != wantBacklog {
			t.Fatalf("the queue holds %d, want %d: %v", backlog, wantBacklog, err)
		}
	}
	f.add(f.db, 3, "")
	f.awaitPublished(3)
	sweep(3)

	testenv.DeleteQueue(t, f.amqpURL, f.prefix+".work")
	f.add(f.db, 2, "")
	f.awaitPublished(5)
	sweep(5)
	pointers := f.deliveries()
	for range 5 {
		f.claim(testenv.Receive(t, pointers), time.Hour) // fails on a repeat
	}
}

func TestALeadGoesFirstButNotBeforeItsTime(t *testing.T) {
	f := newFixture(t)
	tx := f.db.MustBegin()
	f.add(tx, 5, "shop")
	message := outbox.Message{Queue: "work", Kind: "lead", Payload: []byte("{}"), Share: "shop", Lead: 2 * time.Hour}
	later := message
	later.Kind, later.Delay = "later", time.Hour
	testenv.Check(t, errors.Join(outbox.Add(t.Context(), tx, later, message), tx.Commit()))
	f.awaitPublished(2)
	var kinds []string
	testenv.Check(t, f.db.Select(&kinds, `SELECT kind FROM volley_outbox WHERE state = 'published' ORDER BY kind`))
	if !slices.Equal(kinds, []string{"lead", "test"}) {
		t.Errorf("published %v", kinds)
	}
}

func TestBusySharesDivideTheCapacity(t *testing.T) {
	f := newFixture(t)
	tx := f.db.MustBegin()
	for _, share := range []string{"a", "b", "c", "d"} {
		f.add(tx, 5, share)
	}
	testenv.Check(t, tx.Commit())
	f.awaitPublished(4)
	f.add(f.db, 1, "e")
	f.awaitPublished(5)
}

func (f *fixture) bid(pointer outbox.Pointer, token uuid.UUID, lease time.Duration) (outbox.Claimed, error) {
	claimed, err := outbox.Claim(f.Context(), f.db, lease, outbox.Bid{Pointer: pointer, Token: token})
	if err == nil && len(claimed) == 0 {
		err = outbox.ErrNotHeld
	}
	return claimed[token], err
}

func (f *fixture) complete(lease outbox.Lease) error {
	held, err := outbox.Complete(f.Context(), f.db, lease)
	if err == nil && !held[lease.Token] {
		err = outbox.ErrNotHeld
	}
	return err
}
