package smpp

import (
	"context"
	"sync"
	"time"

	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/internal/pdu"
)

const (
	// mostWaiting bounds the memory. Beyond it the SMSC is asked to come again.
	mostWaiting  = 100_000
	mostStored   = 5000
	storeTimeout = 20 * time.Second
)

// inbox holds what the SMSC has sent until it is stored. What comes meanwhile is stored together
// next, so the readers never wait for the database, and the answers to submits keep flowing.
type inbox struct {
	mu      sync.Mutex
	waiting []delivery
	storing bool
}

type delivery struct {
	session *session
	packet  pdu.PDU
}

func acknowledgement(packet pdu.PDU, status pdu.Status) pdu.PDU {
	return packet.Reply(status, []byte{0})
}

func (s *session) takeIn(packet pdu.PDU) {
	in := &s.inbox
	in.mu.Lock()
	full := len(in.waiting) >= mostWaiting
	if !full {
		in.waiting = append(in.waiting, delivery{s, packet})
	}
	if !in.storing {
		in.storing = true
		s.running.Go(s.storeAll)
	}
	in.mu.Unlock()
	if full {
		s.write(acknowledgement(packet, pdu.TryLater).Append(nil))
	}
}

func (in *inbox) next() []delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	group := in.waiting[:min(len(in.waiting), mostStored)]
	if in.waiting, in.storing = in.waiting[len(group):], len(group) > 0; len(in.waiting) == 0 {
		in.waiting = nil
	}
	return group
}

func (c *Channel) storeAll() {
	for group := c.inbox.next(); len(group) > 0; group = c.inbox.next() {
		statuses := make([]pdu.Status, len(group))
		var receipts []sms.Receipt
		var places []int
		for i, d := range group {
			switch inbound, err := c.config.read(d.packet); {
			case err != nil:
				c.logger.Warn("the SMSC sent something unreadable", "error", err)
				statuses[i] = pdu.NeverTaken
			case inbound.Replies != nil: // alone, so that another's failure does not have it sent twice
				statuses[i] = c.store(inbound)
			case inbound.Receipts != nil:
				receipts, places = append(receipts, inbound.Receipts...), append(places, i)
			}
		}
		if receipts != nil {
			status := c.store(sms.Inbound{Receipts: receipts})
			for _, place := range places {
				statuses[place] = status
			}
		}
		answers := map[*session][]byte{}
		for i, d := range group {
			answers[d.session] = acknowledgement(d.packet, statuses[i]).Append(answers[d.session])
		}
		for s, data := range answers {
			s.write(data)
		}
	}
}

func (c *Channel) store(inbound sms.Inbound) pdu.Status {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	if err := c.env.Receive(ctx, c.config.info, inbound); err != nil {
		c.logger.Warn("cannot store receipts or replies; the SMSC is asked to send them again", "error", err)
		return pdu.TryLater
	}
	return pdu.OK
}
