// Package ai is the interface to the services that write copy.
package ai

import (
	"context"
	"errors"
)

// Backend is a language model. Its methods are called concurrently.
type Backend interface {
	// Name tells back ends apart in logs. It holds no secret.
	Name() string
	// Write makes one call, without retries, and returns a whole, non-blank text.
	Write(ctx context.Context, prompt Prompt) (string, error)
}

// Prompt keeps Volley's rules apart from the merchant's words.
type Prompt struct {
	Instructions string
	Brief        string
}

// ErrNoText is wrapped by the error of a back end that works, but gave nothing
// usable for this prompt. It does not count against the back end's health.
var ErrNoText = errors.New("no usable text")
