package sms

import (
	"context"
	"math/bits"
)

// Channel is a link to a carrier. Its methods are called concurrently.
type Channel interface {
	// Info describes the channel. It never changes.
	Info() Info

	// Ready reports whether the channel can take messages at this moment.
	Ready() bool

	// Send hands one or more messages to the carrier at once, and returns when it has
	// reported exactly one result for each. It calls report as answers come, one
	// call at a time, and does not reuse the slices that it passes.
	//
	// Send never repeats what the carrier may have taken. When ctx ends it reports what is unanswered
	// as Unknown, and what it has not begun as Unavailable.
	Send(ctx context.Context, messages []Message, report func([]Result))

	// Close ends the link, after the last Send has returned.
	Close() error
}

// Info is what Volley needs to know of a channel. It holds no secret.
type Info struct {
	// Name tells channels apart. Workers that use one name share one Rate.
	Name string
	// Rate is the parts a second that all workers together may send. Zero is unlimited.
	Rate float64
	// Window is the most unanswered parts that one worker may have.
	Window int
	// Price is the cost of one part.
	Price float64
	// Sandbox marks a channel that reaches nobody.
	Sandbox bool
	// From is the sender that recipients see, if the channel has one.
	From string
	// TemplatesOnly marks a carrier that takes no free text, but only a [Template].
	TemplatesOnly bool
	// AddsSignature and AddsNotice say that the carrier adds these itself, so they are billed and not sent.
	AddsSignature, AddsNotice bool
	Route
}

// Route says what a channel carries. An empty list admits all.
type Route struct {
	// Prefixes are the first digits of numbers, with their country code.
	Prefixes   []string
	Categories []string
	// Merchants are names or ids.
	Merchants []string
	// Weight, if above zero, makes the channel share the traffic with the others that have one.
	Weight int
}

// Template is a text that a carrier has approved, with one recipient's values.
type Template struct {
	Code, SignName string
	Vars           map[string]string
}

// Message is one text for one person.
type Message struct {
	ID   string
	To   Number
	Text string
	// From, if set, is the merchant's own sender, in place of the channel's.
	From string
	// Template is set when the merchant's template is approved on this channel.
	Template *Template
	// Attempt counts from 1, and goes on counting after a replay.
	Attempt int
	// Reference joins the parts on the handset. It is the same at each attempt.
	Reference byte
	// Taken holds the parts that the carrier took earlier. They must not go again.
	Taken PartSet
}

// PartSet is a set of a message's parts, numbered from 0.
type PartSet uint32

// Has reports whether part is in the set.
func (s PartSet) Has(part int) bool { return s&(1<<part) != 0 }

// With returns the set with part added.
func (s PartSet) With(part int) PartSet { return s | 1<<part }

// Len returns the number of parts in the set.
func (s PartSet) Len() int { return bits.OnesCount32(uint32(s)) }

// Outcome classes a carrier's answer. The outcome of a message is the greatest
// of the outcomes of its parts.
type Outcome uint8

const (
	// Accepted means that the carrier took it.
	Accepted Outcome = iota + 1
	// Unavailable means that it was never handed over. It waits, and spends no retry. With a
	// detail, it counts against the channel.
	Unavailable
	// Throttled means that the carrier asks for a slower pace. It spends no retry.
	Throttled
	// AccountFault means that the carrier refuses the account, and not the message. It spends no
	// retry, and the channel is held until a probe gets through.
	AccountFault
	// Temporary means that the carrier certainly did not take it, and may later.
	Temporary
	// Rejected means that the carrier refused it for good.
	Rejected
	// OptedOut means that the person has told the carrier to stop all messages from this sender.
	OptedOut
	// Unknown means that the carrier may have taken it. It is not sent again.
	Unknown
)

// Result is what became of one message in a call of [Channel.Send].
type Result struct {
	// Index is the message's place in the call.
	Index   int
	Outcome Outcome
	// Detail is the carrier's word on a failure. It holds no number, text or secret.
	Detail string
	// Taken holds the parts that the carrier took in this call. Accepted needs none.
	Taken PartSet
	// CarrierIDs are the carrier's names for what it took in this call.
	CarrierIDs []string
}

// String names the outcome in one word.
func (o Outcome) String() string {
	return [...]string{"none", "accepted", "unavailable", "throttled", "account_fault", "temporary", "rejected", "opted_out", "unknown"}[min(o, Unknown)]
}
