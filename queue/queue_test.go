package queue_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/volley/volley/internal/testenv"
	"github.com/volley/volley/queue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func newBroker(t *testing.T, url, prefix string) *queue.Broker {
	t.Helper()
	broker, err := queue.New(queue.Config{URL: url, Prefix: prefix, Logger: testenv.Logger(t)})
	testenv.Check(t, err)
	t.Cleanup(broker.Close)
	return broker
}

func publish(t *testing.T, broker *queue.Broker, body string) {
	t.Helper()
	testenv.Eventually(t, "a confirm", func() bool { return broker.Publish(t.Context(), "work", [][]byte{[]byte(body)}) == nil })
}

func consume(t *testing.T, broker *queue.Broker, name string, verdict queue.Verdict) <-chan string {
	bodies := make(chan string, 1000)
	testenv.Go(t, func(ctx context.Context) {
		broker.Consume(ctx, name, 4, func(body []byte) queue.Verdict { bodies <- string(body); return verdict })
	})
	return bodies
}

func TestRejectedAndLoopingMessagesReachTheDeadQueue(t *testing.T) {
	for name, verdict := range map[string]queue.Verdict{"rejected": queue.Reject, "looping": queue.Requeue} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, prefix := testenv.RabbitMQ(t)
			broker := newBroker(t, url, prefix)
			consume(t, broker, "work", verdict)
			publish(t, broker, name)
			if got := testenv.Receive(t, consume(t, broker, queue.Dead, queue.Ack)); got != name {
				t.Errorf("the dead queue gave %q", got)
			}
		})
	}
}

func TestPublishingToADeletedQueueFailsAndThenMendsIt(t *testing.T) {
	t.Parallel()
	url, prefix := testenv.RabbitMQ(t)
	broker := newBroker(t, url, prefix)
	publish(t, broker, "first")
	testenv.DeleteQueue(t, url, prefix+".work")
	if err := broker.Publish(t.Context(), "work", [][]byte{[]byte("lost")}); err == nil {
		t.Fatal("a message that went nowhere was confirmed")
	}
	publish(t, broker, "second")
	if got := testenv.Receive(t, consume(t, broker, "work", queue.Ack)); got != "second" {
		t.Errorf("got %q", got)
	}
}

func TestConsumerComesBack(t *testing.T) {
	t.Parallel()
	url, prefix := testenv.RabbitMQ(t)
	proxy := testenv.NewProxy(t, url)
	broker := newBroker(t, proxy.URL, prefix)
	bodies := consume(t, broker, "work", queue.Ack)
	for _, step := range []struct {
		name  string
		upset func()
	}{
		{"at first", func() {}},
		{"after a lost connection", proxy.Mend},
		{"after its queue was deleted", func() { testenv.DeleteQueue(t, url, prefix+".work") }},
	} {
		step.upset()
		// An earlier one may come again first, and a queue that is being deleted may confirm one and lose it.
		testenv.Eventually(t, step.name, func() bool {
			publish(t, broker, step.name)
			select {
			case body := <-bodies:
				return body == step.name
			case <-time.After(2 * time.Second):
				return false
			}
		})
	}
}

func TestAnyNodeThatAnswersServes(t *testing.T) {
	t.Parallel()
	url, prefix := testenv.RabbitMQ(t)
	nodes := []*testenv.Proxy{testenv.NewProxy(t, url), testenv.NewProxy(t, url)}
	for _, lost := range nodes {
		lost.Cut()
		broker := newBroker(t, nodes[0].URL+" "+nodes[1].URL, prefix)
		testenv.Check(t, broker.Publish(t.Context(), "work", [][]byte{{1}}))
		lost.Mend()
	}
}

func TestPublishEndsWithItsContextWhenTheBrokerIsSilent(t *testing.T) {
	t.Parallel()
	url, prefix := testenv.RabbitMQ(t)
	proxy := testenv.NewProxy(t, url)
	broker := newBroker(t, proxy.URL, prefix)
	publish(t, broker, "first")
	proxy.DropReplies()
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error)
	go func() { failed <- broker.Publish(ctx, "work", [][]byte{[]byte("second")}) }()
	direct := newBroker(t, url, prefix)
	testenv.Eventually(t, "the second message", func() bool { n, _ := direct.Backlog(t.Context(), "work"); return n == 2 })
	cancel()
	if testenv.Receive(t, failed) == nil {
		t.Error("Publish succeeded without a confirm")
	}
}

func TestShutdownAcknowledgesWhatWasInHand(t *testing.T) {
	t.Parallel()
	url, prefix := testenv.RabbitMQ(t)
	broker := newBroker(t, url, prefix)
	publish(t, broker, "in hand")
	ctx, cancel := context.WithCancel(t.Context())
	var consuming sync.WaitGroup
	consuming.Go(func() { broker.Consume(ctx, "work", 1, func([]byte) queue.Verdict { cancel(); return queue.Ack }) })
	consuming.Wait()

	publish(t, broker, "next")
	if got := testenv.Receive(t, consume(t, broker, "work", queue.Ack)); got != "next" {
		t.Errorf("%q was delivered again", got)
	}
}

func TestBadAddressDoesNotShowThePassword(t *testing.T) {
	if _, err := queue.New(queue.Config{URL: "amqp://user:hunter2@host:port/"}); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
