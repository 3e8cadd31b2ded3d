package smpp

import (
	"time"

	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/internal/pdu"
)

// submit is one part on its way. It gets exactly one answer.
type submit struct {
	message, part int
	body          []byte
	ownSender     bool
	sentAt        time.Time
	answers       chan<- answer // never blocks
}

type answer struct {
	message, part int
	outcome       sms.Outcome
	detail        string
	carrierID     string
}

func (s submit) answer(outcome sms.Outcome, detail, carrierID string) {
	s.answers <- answer{s.message, s.part, outcome, detail, carrierID}
}

// transmit sends submits in one write. The caller has a window token for each.
func (s *session) transmit(submits []submit) {
	var data []byte
	now := time.Now()
	s.mu.Lock()
	for _, sub := range submits {
		if !s.isOpen() {
			<-s.window
			sub.answer(sms.Unavailable, "", "")
			continue
		}
		sub.sentAt = now
		sequence := s.nextSequenceLocked()
		s.unanswered[sequence] = sub
		data = pdu.PDU{Command: pdu.SubmitSM, Sequence: sequence, Body: sub.body}.Append(data)
	}
	s.mu.Unlock()
	s.write(data)
}

func (s *session) resolve(response pdu.PDU) {
	s.mu.Lock()
	sub, found := s.unanswered[response.Sequence]
	delete(s.unanswered, response.Sequence)
	idle, whenIdle := len(s.unanswered) == 0, s.whenIdle
	s.mu.Unlock()
	if !found {
		return
	}
	<-s.window

	outcome := classify(response)
	if outcome == sms.AccountFault && sub.ownSender { // one merchant's mistake must not hold the others
		outcome = sms.Rejected
	}
	if outcome == sms.Accepted {
		s.tookMessages.Store(true)
		id, _ := pdu.CutString(response.Body)
		sub.answer(outcome, "", s.config.ids.submitted(id))
	} else {
		sub.answer(outcome, response.Status.String(), "")
	}

	if outcome == sms.Unavailable && s.isOpen() {
		s.unbind()
	} else if idle && whenIdle != nil {
		whenIdle()
	}
}

func classify(response pdu.PDU) sms.Outcome {
	switch response.Status {
	case pdu.OK:
		if response.Command == pdu.GenericNack {
			return sms.Unknown // neither a yes nor a no
		}
		return sms.Accepted
	case pdu.Throttled:
		return sms.Throttled
	case pdu.NotBound:
		return sms.Unavailable
	case pdu.BadSource:
		return sms.AccountFault
	case pdu.SystemError, pdu.QueueFull, pdu.TryLater:
		return sms.Temporary
	default:
		return sms.Rejected
	}
}

// abandon gives up on the answers to some submits.
func (s *session) abandon(why string, which func(submit) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sequence, sub := range s.unanswered {
		if which(sub) {
			delete(s.unanswered, sequence)
			<-s.window
			sub.answer(sms.Unknown, why, "")
		}
	}
}
