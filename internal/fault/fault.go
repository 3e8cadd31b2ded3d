// Package fault is an error that the caller caused and can mend. Its message is
// shown as it is; any other error stays in the log.
package fault

import (
	"errors"
	"fmt"
)

// Kind is what the doors turn into a status.
type Kind int

// The kinds of fault.
const (
	Invalid Kind = iota
	Malformed
	TooLarge
	NotFound
	Conflict
	Forbidden
)

// Error is a fault with a stable code.
type Error struct {
	Kind    Kind
	Code    string
	Message string
}

func (e *Error) Error() string { return e.Message }

// New returns a fault of this kind.
func (k Kind) New(code, format string, args ...any) error {
	return &Error{Kind: k, Code: code, Message: fmt.Sprintf(format, args...)}
}

// Missing returns the fault for a thing that does not exist, or is not the caller's.
func Missing(thing string) error { return NotFound.New("not_found", "no such %s", thing) }

// IsMissing reports whether err is from [Missing].
func IsMissing(err error) bool {
	f, ok := errors.AsType[*Error](err)
	return ok && f.Kind == NotFound
}
