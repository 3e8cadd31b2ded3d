// Package smpptest is an SMSC for tests. It listens on loopback, answers as it
// is scripted to, and keeps a log of what it was given.
package smpptest

import (
	"bufio"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/volley/volley/sms/smpp/internal/pdu"
)

// The account that the server knows.
const (
	User     = "volley"
	Password = "secret"
)

// Statuses for an [Answer].
const (
	Throttled      = uint32(pdu.Throttled)
	SystemError    = uint32(pdu.SystemError)
	BadDestination = uint32(pdu.BadDestination)
	BadSource      = uint32(pdu.BadSource)
	NotBound       = uint32(pdu.NotBound)
)

// Part is one submit_sm.
type Part struct {
	At       time.Time
	From, To string
	UCS2     bool
	// Reference, Total and Number are from the header of a concatenated part. A
	// lone part is number 1 of 1.
	Reference, Total, Number byte
	// Data is the text as it travelled, without the header.
	Data string
	// Status is the server's answer: 0 if it took the part.
	Status uint32
	// ID is what the server calls it, in hex.
	ID string
}

// Answer is what the server does with a part. The zero value takes it at once.
type Answer struct {
	Status uint32
	Delay  time.Duration
	// Silent takes the part and never answers.
	Silent bool
	// HangUp takes the part and closes the connection.
	HangUp bool
	// Raw, if set, takes the part and sends these bytes in place of an answer.
	Raw []byte
	// Receipt, if set, is the state in a receipt that goes out before the answer, such as DELIVRD.
	Receipt string
}

// Server is a running SMSC.
type Server struct {
	listener net.Listener
	script   func(Part) Answer
	serving  sync.WaitGroup

	mu             sync.Mutex
	links          map[*link]bool
	log            []Part
	parts, binds   int
	mostUnanswered int
	// unacknowledged are the deliver_sm that have yet to get an OK, by their sequence numbers.
	unacknowledged map[uint32]pdu.PDU
	sequence       uint32
}

// Start starts a server. script, which may be nil, is called for one part at a time.
func Start(script func(Part) Answer) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return Serve(listener, script), nil
}

// Serve is [Start] on a listener of the caller's, such as one with TLS.
func Serve(listener net.Listener, script func(Part) Answer) *Server {
	s := &Server{listener: listener, script: script, links: map[*link]bool{}, unacknowledged: map[uint32]pdu.PDU{}}
	s.serving.Go(s.accept)
	return s
}

// URL returns the server's channel URL with the given options, such as "rate=100".
func (s *Server) URL(options string) string {
	return fmt.Sprintf("smpp://%s:%s@%s?%s", User, Password, s.listener.Addr(), options)
}

// Log returns every part that came, in order, whatever its answer.
func (s *Server) Log() []Part {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.log)
}

// TakeLog is [Server.Log] for a long run: the server forgets what it returns.
func (s *Server) TakeLog() []Part {
	s.mu.Lock()
	defer s.mu.Unlock()
	log := s.log
	s.log = nil
	return log
}

// Stats counts what the server has seen.
type Stats struct {
	Parts, Binds int
	// MostUnanswered is the fullest that one connection's window has been.
	MostUnanswered int
	// Unacknowledged counts the receipts and replies that the client has yet to take.
	Unacknowledged int
}

// Stats returns the counts so far.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stats{Parts: s.parts, Binds: s.binds, MostUnanswered: s.mostUnanswered, Unacknowledged: len(s.unacknowledged)}
}

// Unbind asks every client to unbind.
func (s *Server) Unbind() {
	s.eachLink(func(l *link) { l.send(pdu.PDU{Command: pdu.Unbind, Sequence: 1}); l.flush() })
}

// Close stops the server and drops its connections.
func (s *Server) Close() {
	_ = s.listener.Close()
	s.eachLink(func(l *link) { _ = l.conn.Close() })
	s.serving.Wait()
}

func (s *Server) eachLink(do func(*link)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for l := range s.links {
		do(l)
	}
}

// link is one connection. The server's mutex guards it.
type link struct {
	conn       net.Conn
	output     []byte
	unanswered int
	receives   bool
}

func (l *link) send(packet pdu.PDU) { l.output = packet.Append(l.output) }

func (l *link) flush() {
	_, _ = l.conn.Write(l.output)
	l.output = l.output[:0]
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		l := &link{conn: conn}
		s.mu.Lock()
		s.links[l] = true
		s.mu.Unlock()
		s.serving.Go(func() { s.serve(l) })
	}
}

func (s *Server) serve(l *link) {
	defer l.conn.Close()
	reader := bufio.NewReaderSize(l.conn, 64<<10)
	for open := true; open; {
		packet, err := pdu.Read(reader)
		s.mu.Lock()
		open = err == nil && s.handle(l, packet)
		if !open || reader.Buffered() == 0 {
			l.flush()
		}
		if !open {
			delete(s.links, l)
		}
		s.mu.Unlock()
	}
}

func (s *Server) handle(l *link, packet pdu.PDU) (open bool) {
	switch packet.Command {
	case pdu.BindTransceiver, pdu.BindTransmitter, pdu.BindReceiver:
		user, rest := pdu.CutString(packet.Body)
		if password, _ := pdu.CutString(rest); user != User || password != Password {
			l.send(packet.Reply(pdu.BadPassword, nil))
			return false
		}
		s.binds++
		l.send(packet.Reply(pdu.OK, pdu.AppendString(nil, "smpptest")))
		l.receives = packet.Command != pdu.BindTransmitter
		s.offerAgain(l)
	case pdu.DeliverSM.Response():
		if packet.Status != pdu.TryLater {
			delete(s.unacknowledged, packet.Sequence)
		}
	case pdu.SubmitSM:
		return s.submit(l, packet)
	case pdu.EnquireLink, pdu.Unbind:
		l.send(packet.Reply(pdu.OK, nil))
	default:
	}
	return packet.Command.Response() != pdu.Unbind.Response()
}

func (s *Server) submit(l *link, packet pdu.PDU) (open bool) {
	submit, err := pdu.DecodeMessage(packet)
	if err != nil {
		return false
	}
	part := Part{
		At: time.Now(), From: submit.From.Value, To: submit.To.Value, UCS2: submit.Coding == pdu.CodingUCS2,
		Total: 1, Number: 1, Data: string(submit.Data),
	}
	if data := part.Data; submit.Class&pdu.HasHeader != 0 && len(data) > 6 {
		part.Reference, part.Total, part.Number, part.Data = data[3], data[4], data[5], data[6:]
	}
	var answer Answer
	if s.script != nil {
		answer = s.script(part)
	}
	s.parts++
	part.Status, part.ID = answer.Status, strconv.FormatInt(int64(s.parts), 16)
	if answer.Receipt != "" && submit.Receipt != 0 {
		s.deliver(l, receiptOf(part, part.ID, answer.Receipt))
	}
	s.log = append(s.log, part)
	s.mostUnanswered = max(s.mostUnanswered, l.unanswered+1)

	response := packet.Reply(pdu.Status(answer.Status), nil)
	if answer.Status == 0 {
		response.Body = pdu.AppendString(nil, part.ID)
	}
	switch {
	case answer.Silent, answer.HangUp:
		l.unanswered++
	case answer.Raw != nil:
		l.output = append(l.output, answer.Raw...)
	case answer.Delay > 0:
		l.unanswered++
		time.AfterFunc(answer.Delay, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			l.unanswered--
			l.send(response)
			l.flush()
		})
	default:
		l.send(response)
	}
	return !answer.HangUp
}
