package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	callTimeout   = 10 * time.Second
	confirmWindow = 1000
)

var errNotConfirmed = errors.New("RabbitMQ did not confirm a message")

type publisher struct {
	*link
	returned chan amqp.Return
	declared map[string]bool
}

// Publish returns nil when the broker has every message on disk, in queue.
// After an error any of them may or may not be there: publish them again.
func (b *Broker) Publish(ctx context.Context, queue string, bodies [][]byte) error {
	for window := range slices.Chunk(bodies, confirmWindow) {
		err := b.withPublisher(ctx, func(p *publisher) error {
			if !p.declared[queue] {
				if _, err := b.declare(p.channel, queue); err != nil {
					return err
				}
				p.declared[queue] = true
			}
			return p.publish(b.fullName(queue), window)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Backlog returns how many messages wait in queue for a consumer.
func (b *Broker) Backlog(ctx context.Context, queue string) (waiting int, err error) {
	err = b.withPublisher(ctx, func(p *publisher) (err error) {
		waiting, err = b.declare(p.channel, queue)
		return err
	})
	return waiting, err
}

// Ping returns nil when the broker is connected.
func (b *Broker) Ping(ctx context.Context) error {
	return b.withPublisher(ctx, func(*publisher) error { return nil })
}

// Probe returns the broker's version if it takes messages, which it does not under a memory or disk alarm.
func (b *Broker) Probe(ctx context.Context) (version string, err error) {
	err = b.withPublisher(ctx, func(p *publisher) error {
		version, _ = p.connection.Properties["version"].(string)
		confirm, err := p.channel.PublishWithDeferredConfirm("", b.fullName("nowhere"), false, false, amqp.Publishing{})
		if err == nil && !confirm.Wait() {
			return fmt.Errorf("%w: it may have a memory or disk alarm", errNotConfirmed)
		}
		return err
	})
	return version, err
}

func (b *Broker) withPublisher(ctx context.Context, call func(*publisher) error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()

	if b.publisher != nil && b.publisher.channel.IsClosed() {
		b.publisher.cut()
		b.publisher = nil
	}
	if b.publisher == nil {
		p, err := b.newPublisher(ctx)
		if err != nil {
			return err
		}
		b.publisher = p
	}
	defer context.AfterFunc(ctx, b.publisher.cut)()
	err := call(b.publisher)
	if err != nil {
		b.publisher.cut()
		b.publisher = nil
	}
	return err
}

func (b *Broker) newPublisher(ctx context.Context) (*publisher, error) {
	l, err := b.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, l.cut)()
	if err := l.channel.Confirm(false); err != nil {
		l.cut()
		return nil, fmt.Errorf("ask for confirms: %w", err)
	}
	returned := l.channel.NotifyReturn(make(chan amqp.Return, confirmWindow))
	return &publisher{link: l, returned: returned, declared: map[string]bool{}}, nil
}

func (p *publisher) publish(queue string, bodies [][]byte) error {
	confirms := make([]*amqp.DeferredConfirmation, len(bodies))
	for i, body := range bodies {
		var err error
		message := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}
		if confirms[i], err = p.channel.PublishWithDeferredConfirm("", queue, true, false, message); err != nil {
			return fmt.Errorf("publish: %w", err)
		}
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			return errNotConfirmed
		}
	}
	// A message with no queue to go to is returned first, and then confirmed.
	if len(p.returned) > 0 {
		return fmt.Errorf("queue %s was deleted", queue)
	}
	return nil
}
