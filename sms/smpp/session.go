package smpp

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/volley/volley/sms/smpp/internal/pdu"
)

const (
	bindTimeout = 10 * time.Second
	// farewell is how long an ending link waits for the answers that are on their way.
	farewell    = 2 * time.Second
	maxSequence = 0x7FFFFFFF
)

var errUnbound = errors.New("the SMSC unbound")

// session is one bind. It is never reused: what is unanswered when it ends is lost.
type session struct {
	*Channel
	conn   net.Conn
	reader *bufio.Reader
	// closing is closed when the session takes no more submits.
	closing      chan struct{}
	stopTaking   func()
	tookMessages atomic.Bool

	writeMu sync.Mutex

	mu         sync.Mutex
	sequence   uint32
	unanswered map[uint32]submit
	// whenIdle, if set, runs when the last unanswered submit is answered.
	whenIdle func()
}

func (c *Channel) bind(ctx context.Context, command pdu.Command) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, bindTimeout)
	defer cancel()
	dial := new(net.Dialer).DialContext
	if c.config.tls != nil {
		dial = (&tls.Dialer{Config: c.config.tls}).DialContext
	}
	conn, err := dial(ctx, "tcp", c.config.address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	s := &session{Channel: c, conn: conn, reader: bufio.NewReaderSize(conn, 32<<10), closing: make(chan struct{}), unanswered: map[uint32]submit{}}
	s.stopTaking = sync.OnceFunc(func() { close(s.closing) })
	s.request(command, c.config.bind.Encode())
	for {
		response, err := pdu.Read(s.reader)
		switch {
		case err != nil:
			_ = conn.Close()
			return nil, fmt.Errorf("no answer to the bind: %w", err)
		case !response.Command.IsResponse():
			s.answer(response)
		case response.Command == command.Response() && response.Status == pdu.OK:
			return s, nil
		default:
			_ = conn.Close()
			return nil, fmt.Errorf("the bind was refused: %s", response.Status)
		}
	}
}

func (s *session) isOpen() bool {
	if s == nil {
		return false
	}
	select {
	case <-s.closing:
		return false
	default:
		return true
	}
}

// serve reads until the link ends, and returns why it did.
func (s *session) serve(ctx context.Context) error {
	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	defer s.end()
	upkeep.Go(func() { s.keepUp(ctx) })

	for {
		if s.reader.Buffered() == 0 {
			// A live SMSC answers enquire_link even when it is slow with submits.
			_ = s.conn.SetReadDeadline(time.Now().Add(3 * s.config.keepAlive))
		}
		packet, err := pdu.Read(s.reader)
		if err != nil {
			if !s.isOpen() {
				return errUnbound
			}
			return err
		}
		switch packet.Command {
		case pdu.SubmitSM.Response(), pdu.GenericNack:
			s.resolve(packet)
		case pdu.Unbind.Response():
			return errUnbound
		default:
			s.answer(packet)
		}
	}
}

// answer replies to the SMSC's own requests.
func (s *session) answer(packet pdu.PDU) {
	switch {
	case packet.Command.IsResponse(), packet.Command == pdu.AlertNotice:
	case packet.Command == pdu.EnquireLink:
		s.write(packet.Reply(pdu.OK, nil).Append(nil))
	case packet.Command == pdu.Unbind:
		s.retire(packet.Reply(pdu.OK, nil))
	case packet.Command == pdu.DeliverSM, packet.Command == pdu.DataSM:
		s.takeIn(packet)
	default:
		s.write(pdu.PDU{Command: pdu.GenericNack, Status: pdu.BadCommand, Sequence: packet.Sequence}.Append(nil))
	}
}

func (s *session) keepUp(ctx context.Context) {
	keepAlive, expiry := time.NewTicker(s.config.keepAlive), time.NewTicker(s.config.timeout/10+1)
	defer keepAlive.Stop()
	defer expiry.Stop()
	for {
		select {
		case <-s.closing:
			return
		case <-ctx.Done():
			s.unbind()
		case <-keepAlive.C:
			s.request(pdu.EnquireLink, nil)
		case now := <-expiry.C:
			s.abandon("the SMSC did not answer in time", func(sub submit) bool { return now.Sub(sub.sentAt) > s.config.timeout })
		}
	}
}

func (s *session) unbind() { s.retire(pdu.PDU{Command: pdu.Unbind, Sequence: s.nextSequence()}) }

// retire takes no more submits, lets the unanswered ones come in, and then says
// its last word. The link is closed after farewell if the SMSC has not done so.
func (s *session) retire(last pdu.PDU) {
	say := sync.OnceFunc(func() {
		s.write(last.Append(nil))
		if last.Command.IsResponse() {
			_ = s.conn.Close()
		}
	})
	s.mu.Lock()
	s.stopTaking()
	idle := len(s.unanswered) == 0
	s.whenIdle = say
	s.mu.Unlock()
	time.AfterFunc(farewell, func() { say(); _ = s.conn.Close() })
	if idle {
		say()
	}
}

func (s *session) end() {
	s.stopTaking()
	_ = s.conn.Close()
	s.abandon("the link to the SMSC was lost before its answer", func(submit) bool { return true })
}

func (s *session) request(command pdu.Command, body []byte) {
	s.write(pdu.PDU{Command: command, Sequence: s.nextSequence(), Body: body}.Append(nil))
}

func (s *session) nextSequence() uint32 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nextSequenceLocked()
}

func (s *session) nextSequenceLocked() uint32 {
	s.sequence = s.sequence%maxSequence + 1
	return s.sequence
}

// write closes the link on failure, which the reader then reports.
func (s *session) write(data []byte) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	_ = s.conn.SetWriteDeadline(time.Now().Add(bindTimeout))
	if _, err := s.conn.Write(data); err != nil {
		_ = s.conn.Close()
	}
}
