// Package pdu reads and writes SMPP 3.4 packets.
package pdu

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
)

// Command is a packet's type.
type Command uint32

// The commands that Volley knows. A response has bit 31 of its request set.
const (
	BindReceiver    Command = 0x01
	BindTransmitter Command = 0x02
	SubmitSM        Command = 0x04
	DeliverSM       Command = 0x05
	Unbind          Command = 0x06
	BindTransceiver Command = 0x09
	EnquireLink     Command = 0x15
	AlertNotice     Command = 0x102
	DataSM          Command = 0x103
	GenericNack     Command = 0x80000000
)

// Response returns the command that answers c.
func (c Command) Response() Command { return c | GenericNack }

// IsResponse reports whether c answers a request.
func (c Command) IsResponse() bool { return c&GenericNack != 0 }

const (
	headerSize = 16
	// maxSize leaves room for a message_payload, whose length has 16 bits.
	maxSize = 1 << 17
)

// PDU is one packet.
type PDU struct {
	Command  Command
	Status   Status
	Sequence uint32
	Body     []byte
}

// Append adds the packet's bytes to data.
func (p PDU) Append(data []byte) []byte {
	for _, field := range [...]uint32{uint32(headerSize + len(p.Body)), uint32(p.Command), uint32(p.Status), p.Sequence} {
		data = binary.BigEndian.AppendUint32(data, field)
	}
	return append(data, p.Body...)
}

// Reply returns the response to p.
func (p PDU) Reply(status Status, body []byte) PDU {
	return PDU{Command: p.Command.Response(), Status: status, Sequence: p.Sequence, Body: body}
}

// Read reads one packet.
func Read(from *bufio.Reader) (PDU, error) {
	header, err := from.Peek(headerSize)
	if err != nil {
		return PDU{}, err
	}
	field := func(i int) uint32 { return binary.BigEndian.Uint32(header[4*i:]) }
	size := field(0)
	if size < headerSize || size > maxSize {
		return PDU{}, fmt.Errorf("a packet of %d bytes is not SMPP", size)
	}
	p := PDU{Command: Command(field(1)), Status: Status(field(2)), Sequence: field(3), Body: make([]byte, size-headerSize)}
	_, _ = from.Discard(headerSize)
	_, err = io.ReadFull(from, p.Body)
	return p, err
}

// AppendString adds a NUL-ended string to body.
func AppendString(body []byte, text string) []byte { return append(append(body, text...), 0) }

// CutString takes a NUL-ended string from the start of body, which may be empty.
func CutString(body []byte) (text string, rest []byte) {
	before, rest, _ := bytes.Cut(body, []byte{0})
	return string(before), rest
}

// Bind is the body of a bind request.
type Bind struct{ SystemID, Password, SystemType string }

// Encode returns the body.
func (b Bind) Encode() []byte {
	const version = 0x34
	body := AppendString(AppendString(AppendString(nil, b.SystemID), b.Password), b.SystemType)
	return append(body, version, 0, 0, 0) // any type of number, any plan, no address range
}
