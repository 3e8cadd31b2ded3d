package smpp

import (
	"cmp"
	"context"
	"sync"

	"github.com/volley/volley/sms"
	"github.com/volley/volley/sms/smpp/internal/pdu"
)

// Send implements [sms.Channel]. The binds take equal shares.
func (c *Channel) Send(ctx context.Context, messages []sms.Message, report func([]sms.Result)) {
	var shares sync.WaitGroup
	var reporting sync.Mutex
	size := (len(messages) + len(c.sessions) - 1) / len(c.sessions)
	for first := 0; first < len(messages); first += size {
		shares.Go(func() {
			c.sendOnNextBind(ctx, messages[first:min(first+size, len(messages))], func(results []sms.Result) {
				for i := range results {
					results[i].Index += first
				}
				reporting.Lock()
				defer reporting.Unlock()
				report(results)
			})
		})
	}
	shares.Wait()
}

func (c *Channel) sendOnNextBind(ctx context.Context, messages []sms.Message, report func([]sms.Result)) {
	call := c.config.newCall(messages)
	s := c.sessionFrom(c.turn.Add(1))
	if !s.isOpen() || ctx.Err() != nil {
		call.giveUpUnsent()
		call.collect(<-call.answers, report)
		return
	}

	done, closing := ctx.Done(), s.closing
	for call.open > 0 {
		window := s.window
		if len(call.unsent) == 0 {
			window = nil
		}
		select {
		case window <- struct{}{}:
			count := 1
			for count < len(call.unsent) && tryPut(window) {
				count++
			}
			s.transmit(call.unsent[:count])
			call.unsent = call.unsent[count:]
		case first := <-call.answers:
			call.collect(first, report)
		case <-closing:
			closing = nil
			call.giveUpUnsent()
		case <-done:
			done = nil
			call.giveUpUnsent()
			s.abandon("the worker stopped before the SMSC's answer", func(sub submit) bool { return sub.answers == call.answers })
		}
	}
}

func tryPut(window chan<- struct{}) bool {
	select {
	case window <- struct{}{}:
		return true
	default:
		return false
	}
}

// call turns the answers to parts into the results of messages.
type call struct {
	unsent  []submit
	answers chan answer
	results []sms.Result
	// missing counts each message's unanswered parts, and open the messages that have any.
	missing []int
	open    int
}

func (config *config) newCall(messages []sms.Message) *call {
	c := &call{results: make([]sms.Result, len(messages)), missing: make([]int, len(messages)), open: len(messages)}
	for i, message := range messages {
		c.results[i].Index = i
		for part, body := range config.encode(message) {
			if !message.Taken.Has(part) {
				c.unsent = append(c.unsent, submit{message: i, part: part, body: body, ownSender: message.From != ""})
				c.missing[i]++
			}
		}
	}
	c.answers = make(chan answer, len(c.unsent))
	for i := range c.unsent {
		c.unsent[i].answers = c.answers
	}
	return c
}

// encode returns the body of a submit_sm for each part of message.
func (config *config) encode(message sms.Message) [][]byte {
	encoding, parts := sms.Split(message.To, message.Text)
	packet := pdu.Message{From: addressOf(cmp.Or(message.From, config.info.From)), To: international, Coding: pdu.CodingGSM}
	if config.receipts {
		packet.Receipt = 1
	}
	packet.To.Value = message.To.Digits()
	if encoding == sms.UCS2 {
		packet.Coding = pdu.CodingUCS2
	}
	for i, part := range parts {
		packet.Data = part
		if len(parts) > 1 {
			packet.Class = pdu.HasHeader
			packet.Data = append([]byte{5, 0, 3, message.Reference, byte(len(parts)), byte(i + 1)}, part...)
		}
		parts[i] = packet.Encode()
	}
	return parts
}

func (c *call) giveUpUnsent() {
	for _, sub := range c.unsent {
		sub.answer(sms.Unavailable, "", "")
	}
	c.unsent = nil
}

// collect takes in every answer that has come, and reports the messages that they complete.
func (c *call) collect(first answer, report func([]sms.Result)) {
	complete := c.note(nil, first)
	for range len(c.answers) {
		complete = c.note(complete, <-c.answers)
	}
	if c.open -= len(complete); len(complete) > 0 {
		report(complete)
	}
}

func (c *call) note(complete []sms.Result, a answer) []sms.Result {
	result := &c.results[a.message]
	if a.outcome > result.Outcome {
		result.Outcome, result.Detail = a.outcome, a.detail
	}
	if a.outcome == sms.Accepted {
		result.Taken = result.Taken.With(a.part)
	}
	if a.carrierID != "" {
		result.CarrierIDs = append(result.CarrierIDs, a.carrierID)
	}
	if c.missing[a.message]--; c.missing[a.message] == 0 {
		complete = append(complete, *result)
	}
	return complete
}
