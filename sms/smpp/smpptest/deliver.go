package smpptest

import (
	"maps"
	"slices"

	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/internal/pdu"
)

func receiptOf(part Part, id, state string) pdu.Message {
	return pdu.Message{
		From: pdu.Address{TON: 1, NPI: 1, Value: part.To}, To: pdu.Address{Value: part.From}, Class: pdu.IsReceipt,
		Data: []byte("id:" + id + " sub:001 dlvrd:001 submit date:2701020304 done date:2701020305 stat:" + state + " err:000 Text:"),
	}
}

// Report sends a receipt for a part, under an id that is its own or another spelling of it.
func (s *Server) Report(part Part, id, state string) { s.push(receiptOf(part, id, state)) }

// Reply sends a message from a person, whose number has its country code and no plus sign.
func (s *Server) Reply(from, to, text string) {
	encoding, parts := sms.Split(0, text)
	m := pdu.Message{From: pdu.Address{TON: 1, NPI: 1, Value: from}, To: pdu.Address{Value: to}, Data: parts[0]}
	if encoding == sms.UCS2 {
		m.Coding = pdu.CodingUCS2
	}
	s.push(m)
}

func (s *Server) push(m pdu.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deliver(nil, m)
}

// deliver uses the link that is being served if it can, and else any other. Without one the message waits for a bind.
func (s *Server) deliver(serving *link, m pdu.Message) {
	s.sequence++
	packet := pdu.PDU{Command: pdu.DeliverSM, Sequence: s.sequence, Body: m.Encode()}
	if s.unacknowledged[packet.Sequence] = packet; serving != nil && serving.receives {
		serving.send(packet)
		return
	}
	for l := range s.links {
		if l.receives {
			l.send(packet)
			l.flush()
			return
		}
	}
}

// OfferAgain sends once more all that has not been taken, as each new bind makes the server do.
func (s *Server) OfferAgain() { s.eachLink(func(l *link) { s.offerAgain(l); l.flush() }) }

func (s *Server) offerAgain(l *link) {
	if l.receives {
		for _, sequence := range slices.Sorted(maps.Keys(s.unacknowledged)) {
			l.send(s.unacknowledged[sequence])
		}
	}
}
