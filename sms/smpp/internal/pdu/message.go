package pdu

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
)

// Address is a sender or a recipient, with its type of number and numbering plan.
type Address struct {
	TON, NPI byte
	Value    string
}

// The values of a [Message]'s fields that Volley uses.
const (
	// HasHeader, in Class, says that Data starts with a user data header.
	HasHeader = 0x40
	// TypeMask selects the kind of message in Class: 0 for one from a person, IsReceipt, or another notice.
	TypeMask  = 0x3C
	IsReceipt = 0x04

	CodingGSM  = 0x00
	CodingUCS2 = 0x08
	CodingGBK  = 0x0F
)

// The optional parameters that Volley reads.
const (
	TagReceiptedID uint16 = 0x001E
	TagPayload     uint16 = 0x0424
	TagState       uint16 = 0x0427
)

// Message is the body of a submit_sm, a deliver_sm or a data_sm.
type Message struct {
	From, To Address
	// Receipt is 1 to ask for one.
	Class, Receipt, Coding byte
	Data                   []byte
	Options                map[uint16][]byte
}

// Encode returns the body of a submit_sm or a deliver_sm.
func (m Message) Encode() []byte {
	body := make([]byte, 1, 64+len(m.Data)) // no service type
	for _, address := range [...]Address{m.From, m.To} {
		body = AppendString(append(body, address.TON, address.NPI), address.Value)
	}
	// Protocol, priority, schedule, validity and replacement are the SMSC's defaults.
	body = append(append(body, m.Class, 0, 0, 0, 0, m.Receipt, 0, m.Coding, 0, byte(len(m.Data))), m.Data...)
	if len(m.Options) > 0 {
		for _, tag := range slices.Sorted(maps.Keys(m.Options)) {
			body = append(binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(body, tag), uint16(len(m.Options[tag]))), m.Options[tag]...)
		}
	}
	return body
}

var errShort = errors.New("a message is cut short")

// DecodeMessage reads a packet's body. A message_payload becomes the data.
func DecodeMessage(p PDU) (m Message, err error) {
	body := p.Body
	take := func(n int) []byte {
		if len(body) < n {
			err = errShort
			return make([]byte, n)
		}
		taken := body[:n]
		body = body[n:]
		return taken
	}
	_, body = CutString(body)
	for _, address := range [...]*Address{&m.From, &m.To} {
		kind := take(2)
		address.TON, address.NPI = kind[0], kind[1]
		address.Value, body = CutString(body)
	}
	if p.Command == DataSM {
		flags := take(3)
		m.Class, m.Receipt, m.Coding = flags[0], flags[1], flags[2]
	} else {
		m.Class = take(3)[0]
		_, body = CutString(body)
		_, body = CutString(body)
		flags := take(5)
		m.Receipt, m.Coding, m.Data = flags[0], flags[2], take(int(flags[4]))
	}
	for err == nil && len(body) >= 4 { // some SMSCs pad the end
		if m.Options == nil {
			m.Options = map[uint16][]byte{}
		}
		header := take(4)
		m.Options[binary.BigEndian.Uint16(header)] = take(int(binary.BigEndian.Uint16(header[2:])))
	}
	if payload := m.Options[TagPayload]; len(m.Data) == 0 && payload != nil {
		m.Data = payload
	}
	return m, err
}
