package postgres

import (
	"net"
	"time"
)

// deadlineDialer bounds each read and write, which a context does not.
type deadlineDialer struct{}

func (d deadlineDialer) Dial(network, address string) (net.Conn, error) {
	return d.DialTimeout(network, address, connectTimeout)
}

func (deadlineDialer) DialTimeout(network, address string, timeout time.Duration) (net.Conn, error) {
	conn, err := net.DialTimeout(network, address, timeout)
	if err != nil {
		return nil, err
	}
	return &deadlineConn{Conn: conn}, nil
}

type deadlineConn struct {
	net.Conn
}

// Write gives the server silenceTimeout to take the request and to answer it.
// The driver sets no deadlines of its own after the handshake.
func (c *deadlineConn) Write(data []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(silenceTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}
