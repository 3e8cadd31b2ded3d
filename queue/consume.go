package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/volley/volley/internal/pause"
)

const (
	redialDelay = time.Second
	// renewWhenIdle is how often an idle consumer subscribes afresh. When a queue is
	// deleted and declared again at once, RabbitMQ 3.10 may not tell its consumers.
	renewWhenIdle = 15 * time.Second
)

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
		if pause.For(ctx, redialDelay) != nil {
			return
		}
	}
}

type consumer struct {
	broker *Broker
	queue  string
	handle func([]byte) Verdict
	tag    string // of the current subscription
	// slots also counts the handlers that outlive their connection.
	slots    chan struct{}
	handlers sync.WaitGroup
}

func (c *consumer) session(ctx context.Context) error {
	l, err := c.broker.dial(ctx)
	if err != nil {
		return err
	}
	defer l.close()
	for ctx.Err() == nil {
		deliveries, err := c.subscribe(ctx, l)
		if err != nil {
			return err
		}
		if !c.receive(ctx, deliveries) {
			return errors.New("the broker ended the subscription")
		}
		c.unsubscribe(ctx, l, deliveries)
	}
	c.handlers.Wait()
	return ctx.Err()
}

func (c *consumer) subscribe(ctx context.Context, l *link) (deliveries <-chan amqp.Delivery, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, l.cut)()

	if _, err = c.broker.declare(l.channel, c.queue); err == nil {
		err = l.channel.Qos(cap(c.slots), 0, false)
	}
	if err == nil {
		c.tag = rand.Text()
		deliveries, err = l.channel.Consume(c.broker.fullName(c.queue), c.tag, false, false, false, false, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("subscribe: %w", err)
	}
	return deliveries, nil
}

// receive handles deliveries until ctx ends or the consumer has been idle for long.
// It returns false when the subscription has ended by itself.
func (c *consumer) receive(ctx context.Context, deliveries <-chan amqp.Delivery) bool {
	quiet := time.NewTicker(renewWhenIdle)
	defer quiet.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-quiet.C:
			if len(c.slots) == 0 {
				return true
			}
		case delivery, open := <-deliveries:
			if !open {
				return false
			}
			c.dispatch(ctx, delivery)
			quiet.Reset(renewWhenIdle)
		}
	}
	return true
}

// unsubscribe also deals with what was fetched ahead, which must not wait for our drain.
func (c *consumer) unsubscribe(ctx context.Context, l *link, deliveries <-chan amqp.Delivery) {
	timer := time.AfterFunc(dialTimeout, l.cut)
	err := l.channel.Cancel(c.tag, false)
	if timer.Stop(); err != nil {
		l.cut()
	}
	for delivery := range deliveries {
		c.dispatch(ctx, delivery)
	}
}

func (c *consumer) dispatch(ctx context.Context, delivery amqp.Delivery) {
	if ctx.Err() != nil {
		answer(delivery, Requeue)
		return
	}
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
