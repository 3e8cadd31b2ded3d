package queue

import (
	"context"
	"fmt"
	"net"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// link is one connection with one channel. After any failure it is dropped
// whole, so that nothing of an old connection is ever used on a new one.
type link struct {
	socket     net.Conn
	connection *amqp.Connection
	channel    *amqp.Channel
}

// dial connects to the first node that answers, from the next in turn on.
func (b *Broker) dial(ctx context.Context) (l *link, err error) {
	first := b.dials.Add(1)
	for i := range uint32(len(b.nodes)) {
		if l, err = dialNode(ctx, b.nodes[(first+i)%uint32(len(b.nodes))]); err == nil {
			break
		}
	}
	return l, err
}

func dialNode(ctx context.Context, url string) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	l := &link{}
	stopWatching := func() bool { return false }
	defer func() { stopWatching() }()

	var err error
	l.connection, err = amqp.DialConfig(url, amqp.Config{
		Heartbeat: heartbeat,
		Dial: func(network, address string) (net.Conn, error) {
			socket, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			l.socket = socket
			stopWatching = context.AfterFunc(ctx, l.cut)
			return socket, socket.SetDeadline(time.Now().Add(dialTimeout)) // the client lifts it after the handshake
		},
	})
	if err == nil {
		l.channel, err = l.connection.Channel()
	}
	if err != nil {
		if l.socket != nil {
			l.cut()
		}
		return nil, fmt.Errorf("connect to RabbitMQ: %w", err)
	}
	return l, nil
}

// cut ends every call on the link. The client's own calls ignore their
// contexts while the broker has an alarm.
func (l *link) cut() { _ = l.socket.Close() }

func (l *link) close() {
	timer := time.AfterFunc(time.Second, l.cut)
	defer timer.Stop()
	// Closing the channel first makes the broker take in the last acknowledgements.
	_ = l.channel.Close()
	_ = l.connection.Close()
	l.cut()
}
