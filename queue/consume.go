package queue

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const redialDelay = time.Second

// Verdict is a handler's answer to a delivery.
type Verdict uint8

const (
	// Requeue leaves the message for another delivery.
	Requeue Verdict = iota
	// Ack removes the message.
	Ack
	// Reject moves the message to the queue [Dead].
	Reject
)

// Consume calls handle for the messages of queue, each in its own goroutine and
// at most concurrency at once, redialling for as long as it takes. When ctx
// ends it takes no more, waits for the handlers, answers for them and returns.
func (b *Broker) Consume(ctx context.Context, queue string, concurrency int, handle func(body []byte) Verdict) {
	c := &consumer{broker: b, queue: queue, handle: handle, slots: make(chan struct{}, concurrency)}
	defer c.handlers.Wait()
	for {
		err := c.session(ctx)
		if ctx.Err() != nil {
			return
		}
		b.config.Logger.Warn("cannot consume; redialling", "queue", b.fullName(queue), "error", err)
		if !pause(ctx, redialDelay) {
			return
		}
	}
}

type consumer struct {
	broker *Broker
	queue  string
	handle func([]byte) Verdict
	// slots also counts the handlers that outlive their connection.
	slots    chan struct{}
	handlers sync.WaitGroup
}

func (c *consumer) session(ctx context.Context) error {
	l, deliveries, err := c.subscribe(ctx)
	if err != nil {
		return err
	}
	defer l.close()

	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case delivery, open := <-deliveries:
			if !open { // also how a cancel by the broker shows
				return errors.New("the broker ended the subscription")
			}
			c.dispatch(ctx, delivery)
		}
	}

	// Hand back what was fetched ahead, so that it does not wait for our drain.
	unsubscribing := time.AfterFunc(dialTimeout, l.cut)
	if l.channel.Cancel(c.queue, false) == nil {
		for delivery := range deliveries {
			answer(delivery, Requeue)
		}
	}
	unsubscribing.Stop()
	c.handlers.Wait()
	return ctx.Err()
}

func (c *consumer) subscribe(ctx context.Context) (*link, <-chan amqp.Delivery, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	l, err := dial(ctx, c.broker.config.URL)
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, l.cut)()

	var deliveries <-chan amqp.Delivery
	if _, err = c.broker.declare(l.channel, c.queue); err == nil {
		err = l.channel.Qos(cap(c.slots), 0, false)
	}
	if err == nil {
		deliveries, err = l.channel.Consume(c.broker.fullName(c.queue), c.queue, false, false, false, false, nil)
	}
	if err != nil {
		l.cut()
		return nil, nil, fmt.Errorf("subscribe: %w", err)
	}
	return l, deliveries, nil
}

func (c *consumer) dispatch(ctx context.Context, delivery amqp.Delivery) {
	select {
	case <-ctx.Done():
		answer(delivery, Requeue)
	case c.slots <- struct{}{}:
		c.handlers.Go(func() {
			defer func() { <-c.slots }()
			answer(delivery, c.handle(delivery.Body))
		})
	}
}

// answer ignores failure: that means a lost connection, after which the broker
// delivers the message again.
func answer(delivery amqp.Delivery, verdict Verdict) {
	if verdict == Ack {
		_ = delivery.Ack(false)
	} else {
		_ = delivery.Reject(verdict == Requeue)
	}
}
