// Package ai is the interface to the services that write copy.
package ai

import (
	"context"
	"errors"
	"time"
)

// Backend is a language model, or an app before one. Its methods are called concurrently.
type Backend interface {
	// Info describes the back end. It never changes.
	Info() Info
	// Write tries once for a whole, non-blank text. The answer's usage counts with an error too.
	Write(ctx context.Context, prompt Prompt) (Answer, error)
}

// Info is what Volley needs to know of a back end. It holds no secret.
type Info struct {
	// Name tells back ends apart, and Model is what their cost is booked under.
	Name, Model string
	// InputPrice and OutputPrice are for a million tokens.
	InputPrice, OutputPrice float64
	// Timeout bounds one Write. Zero leaves that to Volley.
	Timeout time.Duration
}

// Prompt keeps Volley's rules apart from the merchant's words.
type Prompt struct {
	// Instructions are the operator's, filled with Industry and BannedWords.
	Instructions string
	Industry     string
	BannedWords  []string
	Brief        string
	// User is an opaque name for the merchant.
	User  string
	Tools []Tool
	// Complaint, if set, asks for a repair. Rejected is the earlier text, if there was one.
	Complaint, Rejected string
	// Reserve has to be called before each request, with the most tokens that it can cost. Its error ends Write.
	Reserve func(ctx context.Context, tokens int64) error
}

// Tool is something that a model may look up. It takes no arguments, so a model cannot aim it at another merchant.
type Tool struct {
	Name, Description string
	// Call returns JSON, which says so if the look-up failed.
	Call func(ctx context.Context) string
}

// Answer is what a Write gave, and what it cost.
type Answer struct {
	Text string
	Usage
}

// Usage is what a vendor has counted.
type Usage struct {
	PromptTokens     int64   `json:"prompt_tokens" db:"prompt_tokens"`
	CompletionTokens int64   `json:"completion_tokens" db:"completion_tokens"`
	TotalTokens      int64   `json:"total_tokens" db:"total_tokens"`
	Cost             float64 `json:"cost" db:"cost"`
}

// Add counts more in.
func (u *Usage) Add(more Usage) {
	u.PromptTokens += more.PromptTokens
	u.CompletionTokens += more.CompletionTokens
	u.TotalTokens += more.TotalTokens
	u.Cost += more.Cost
}

// Priced completes what a vendor has reported. Tokens that it does not divide cost as output.
func (i Info) Priced(u Usage) Usage {
	u.PromptTokens, u.CompletionTokens = max(u.PromptTokens, 0), max(u.CompletionTokens, 0)
	u.TotalTokens = max(u.TotalTokens, u.PromptTokens+u.CompletionTokens)
	if i.InputPrice > 0 || i.OutputPrice > 0 {
		u.Cost = (float64(u.PromptTokens)*i.InputPrice + float64(u.TotalTokens-u.PromptTokens)*i.OutputPrice) / 1e6
	}
	return u
}

// ErrNoText is wrapped by the error of a back end that works, but gave nothing
// usable for this prompt. It does not count against the back end's health.
var ErrNoText = errors.New("no usable text")
