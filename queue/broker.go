// Package queue is Volley's link to RabbitMQ: durable quorum queues, confirmed
// publishing, and consumers that redial by themselves.
//
// Delivery is at least once. A message that a consumer rejects, or that is
// delivered again and again without an answer, moves to the queue [Dead].
package queue

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Dead is the queue of the messages that the broker has given up on.
const Dead = "dead"

const (
	dialTimeout = 5 * time.Second
	heartbeat   = 5 * time.Second
	// deliveryLimit is explicit because RabbitMQ 3 has none and RabbitMQ 4 has 20.
	deliveryLimit = 100
)

// Config configures a [Broker]. Only URL is required.
type Config struct {
	// URL is an amqp:// or amqps:// address or, separated by spaces, one for each node of a
	// cluster. Connections take them in turn.
	URL string
	// Prefix starts the name of each queue in the broker. The default is "volley".
	// Deployments that share a virtual host need different prefixes.
	Prefix string
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// Broker publishes and consumes. It connects when it is first used and again
// after any failure, and declares each queue as it needs it. It is safe for
// concurrent use.
type Broker struct {
	config Config
	nodes  []string
	dials  atomic.Uint32

	mu        sync.Mutex
	publisher *publisher
}

// New checks config and returns a broker. It does not connect.
func New(config Config) (*Broker, error) {
	nodes := strings.Fields(config.URL)
	if len(nodes) == 0 || slices.ContainsFunc(nodes, func(node string) bool { _, err := amqp.ParseURI(node); return err != nil }) {
		// The parser's own error would quote the password.
		return nil, errors.New("not an address like amqp://USER:PASSWORD@HOST:5672/")
	}
	config.Prefix = cmp.Or(config.Prefix, "volley")
	config.Logger = cmp.Or(config.Logger, slog.Default())
	return &Broker{config: config, nodes: nodes}, nil
}

// Close drops the publishing connection. Consumers end with their contexts.
func (b *Broker) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.publisher != nil {
		b.publisher.close()
		b.publisher = nil
	}
}

func (b *Broker) fullName(queue string) string { return b.config.Prefix + "." + queue }

// declare makes sure of a queue and of the dead queue behind it, and returns
// how many messages wait in it.
func (b *Broker) declare(channel *amqp.Channel, queue string) (int, error) {
	arguments := amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeQuorum}
	if queue != Dead {
		if _, err := b.declare(channel, Dead); err != nil {
			return 0, err
		}
		arguments["x-delivery-limit"] = int32(deliveryLimit)
		arguments["x-dead-letter-exchange"] = ""
		arguments["x-dead-letter-routing-key"] = b.fullName(Dead)
		arguments["x-dead-letter-strategy"] = "at-least-once"
		arguments[amqp.QueueOverflowArg] = amqp.QueueOverflowRejectPublish // at-least-once needs it
	}
	declared, err := channel.QueueDeclare(b.fullName(queue), true, false, false, false, arguments)
	if err != nil {
		return 0, fmt.Errorf("declare queue %s: %w", b.fullName(queue), err)
	}
	return declared.Messages, nil
}
