package batch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/couponcode"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/list"
	"github.com/volley/volley/sms"
)

// State is where a message stands.
type State string

// The states of a message.
const (
	Pending     State = "pending"
	Sending     State = "sending"
	Sent        State = "sent"
	Delivered   State = "delivered"
	Undelivered State = "undelivered"
	Failed      State = "failed"
	Dead        State = "dead"
	Unknown     State = "unknown"
	Skipped     State = "skipped"
)

// States lists every state. A state's place is its stored code: add only at the end.
var States = [...]State{Pending, Sending, Sent, Delivered, Undelivered, Failed, Dead, Unknown, Skipped}

func (s State) code() int { return slices.Index(States[:], s) }

// The reasons for a message's state. A dead message may also have one of package jobs,
// and a skipped one that of a [list.Problem].
const (
	ReasonInvalidNumber      = "invalid_number"
	ReasonMissingVariable    = list.ReasonMissingVariable
	ReasonTooLong            = "too_long"
	ReasonDuplicate          = "duplicate"
	ReasonBanned             = "banned"
	ReasonCapped             = "capped"
	ReasonExpired            = "expired"
	ReasonSandboxOnly        = "sandbox_only"
	ReasonRejected           = "rejected"
	ReasonThrottled          = "throttled"
	ReasonCarrierError       = "carrier_error"
	ReasonNoAnswer           = "no_answer"
	ReasonWorkerLost         = "worker_lost"
	ReasonRestored           = "restored"
	ReasonAIFailed           = "ai_failed"
	ReasonCancelled          = "cancelled"
	ReasonResent             = "resent"
	ReasonErased             = "erased"
	ReasonOptedOut           = "opted_out"
	ReasonNoChannel          = "no_channel"
	ReasonChannelUnavailable = "channel_unavailable"
	ReasonDiscarded          = "discarded"
)

// The details of [ReasonBanned].
const (
	BannedPhone    = "the number is banned"
	BannedMerchant = "the merchant is banned"
)

// NoChannelDetail goes with [ReasonNoChannel].
const NoChannelDetail = "none of the channels for this merchant and category reaches this country or prefix"

// Recipient is a row of the list. Only an erasure changes it.
type Recipient struct {
	Line  int
	Phone sms.Number // 0 when it is not valid, or has been erased
	// Values are in the order of [Header.Variables].
	Values []string
	// Skip is set for a row that was left out when the list was read.
	Skip *Skip
	// Code is one that an earlier batch may have brought the person. It never returns to the stock.
	Code couponcode.Code
}

// Skip says why a row was left out.
type Skip struct {
	Reason, Detail string
	// Typed is what stood in place of a valid number.
	Typed string
}

// SensitiveWord is why a text with a word of the lists is not sent.
func SensitiveWord(word string) Skip {
	return Skip{Reason: "sensitive_word", Detail: fmt.Sprintf("the operator does not allow the word %q", word)}
}

// Refusal is the skip as the error of a whole request.
func (s Skip) Refusal() error { return fault.Invalid.New(s.Reason, "%s", s.Detail) }

// Status is all that changes about a message.
type Status struct {
	State          State
	Reason, Detail string
	// Attempts counts the tries that a carrier answered or may have taken.
	Attempts int
	// Failures counts the temporary failures since the last replay.
	Failures int
	// Charged is set once the quotas have been paid.
	Charged bool
	// NotBefore delays a pending message.
	NotBefore time.Time
	Handover
	// ResentIn is the batch that has taken the row over. No other takes it again.
	ResentIn string
	// Taken holds the parts that the carrier has, while it does not have all.
	Taken      sms.PartSet
	CarrierIDs []string
	// Receipted holds the places in CarrierIDs of the parts that have arrived.
	Receipted sms.PartSet
	// Code is the coupon's code in its text, from the first hand-over on.
	Code couponcode.Code
}

// Handover is how a message was last given to a channel.
type Handover struct {
	Channel, From string
	// At is in Unix seconds.
	At    int64
	Parts int
	Price Price
}

// To returns the status moved to state, for a reason.
func (s Status) To(state State, reason, detail string) Status {
	s.State, s.Reason, s.Detail, s.NotBefore = state, reason, detail, time.Time{}
	if neverSent := state == Skipped || state == Failed && s.Taken == 0; neverSent {
		s.Code = 0 // the write returns it to the stock
	}
	return s
}

// Withheld returns the status of a pending message that must not be sent after all.
func (s Status) Withheld(reason, detail string) Status {
	if s.Taken != 0 {
		return s.To(Failed, reason, "only some of its parts were sent")
	}
	return s.To(Skipped, reason, detail)
}

// Change is a new status for the message at an index in its slice.
type Change struct {
	Index  int
	Status Status
}

// MessageID names a message by its batch and its position in the list, from 0.
type MessageID struct {
	Batch    uuid.UUID
	Position int
}

func (id MessageID) String() string { return messageID(id.Batch.String(), id.Position) }

func messageID(batch string, position int) string { return batch + "." + strconv.Itoa(position+1) }

// ParseMessageID reads what [MessageID.String] wrote.
func ParseMessageID(text string) (MessageID, error) {
	batchText, rowText, _ := strings.Cut(text, ".")
	batch, batchErr := uuid.Parse(batchText)
	row, rowErr := strconv.Atoi(rowText)
	if batchErr != nil || rowErr != nil || row < 1 || row > list.MaxRows {
		return MessageID{}, fault.Missing("message")
	}
	return MessageID{Batch: batch, Position: row - 1}, nil
}

func (id MessageID) slice() int { return id.Position / sliceSize }
func (id MessageID) index() int { return id.Position % sliceSize }

// isOutcomeAfter reports whether a change is one that a merchant is told of.
func (s *Status) isOutcomeAfter(before *Status) bool {
	return s.State != before.State && s.State != Pending && s.State != Sending
}
