package sms

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
)

// Env is what a channel is opened with.
type Env struct {
	Logger *slog.Logger
	// PublicURL is where carriers reach the API. It may be empty.
	PublicURL string
	// Receive stores what came over a channel's own link. Acknowledge that to the
	// carrier only after it has returned nil. It is safe to repeat.
	Receive func(context.Context, Info, Inbound) error
}

// CallbackPath is followed by a channel's name.
const CallbackPath = "/v1/callbacks/"

// CallbackURL returns where a channel's carrier calls back, or nothing without a public URL.
func (e Env) CallbackURL(info Info) string {
	if e.PublicURL == "" {
		return ""
	}
	return strings.TrimSuffix(e.PublicURL, "/") + CallbackPath + url.PathEscape(info.Name)
}

// Inbound is what a carrier sends on its own.
type Inbound struct {
	Receipts []Receipt
	Replies  []Reply
}

// Delivery is what a receipt says.
type Delivery uint8

// EnRoute is any word short of a final one.
const (
	EnRoute Delivery = iota
	Delivered
	Undelivered
)

// Receipt is a carrier's word on a message, or on one of its parts. It may come early, late, twice or out of order.
type Receipt struct {
	// MessageID is the [Message.ID], if the carrier gives it back.
	MessageID string `json:"m,omitempty"`
	// CarrierIDs are the ways in which [Result.CarrierIDs] may have named it, the likeliest first.
	CarrierIDs []string `json:"c,omitempty"`
	// To is the recipient, if the carrier says. It finds a message whose answer was lost.
	To Number `json:"t,omitempty"`
	// OnePart is for a carrier that gives each part an id and a receipt.
	OnePart  bool     `json:"p,omitempty"`
	Delivery Delivery `json:"s,omitempty"`
	// OptedOut has the meaning of the outcome [OptedOut].
	OptedOut bool `json:"o,omitempty"`
	// Detail holds no number or text.
	Detail string `json:"d,omitempty"`
}

// Reply is a message from a person.
type Reply struct {
	// CarrierID, if there is one, tells a repeat from a second reply.
	CarrierID string
	From      Number
	// To is the sender that they wrote to, if the carrier says.
	To   string
	Text string
	// Intent is set if the carrier has read one in the text. Otherwise [IntentOf] does.
	Intent Intent
}

// Callbacks is a [Channel] whose carrier calls back over HTTP. The API opens such a channel too, and sends nothing through it.
type Callbacks interface {
	Channel
	// ReadCallback proves that a request is the carrier's, or fails with [ErrForged].
	// What it returns beside another error is stored all the same.
	ReadCallback(request *http.Request, body []byte) (Inbound, error)
	// Acknowledge answers when all has been stored.
	Acknowledge(http.ResponseWriter)
}

// ErrForged is the error of a callback that does not prove where it is from.
var ErrForged = errors.New("the callback's signature or token is wrong, or its time is minutes off")

// SenderKey is the same for what a person sees as one sender: a number on any channel, or else a channel's name for itself.
func SenderKey(channel, from string) string {
	if isDialled(from) {
		return strings.TrimPrefix(from, "+")
	}
	return channel + "/" + from
}

// IsTo reports whether a reply that came over one channel can be to a message that went under a sender on another.
func (r Reply) IsTo(replyChannel, channel, from string) bool {
	if !isDialled(from) || !isDialled(r.To) {
		return replyChannel == channel
	}
	// Carriers add extension codes to a sender, and leave out its country code.
	const leastNational = 7
	to, from := strings.TrimLeft(r.To, "+0"), strings.TrimLeft(from, "+0")
	return to == from || replyChannel == channel && (strings.HasPrefix(to, from) || strings.HasSuffix(to, from) || len(to) >= leastNational && strings.HasSuffix(from, to))
}
