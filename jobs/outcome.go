package jobs

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

type snoozeError struct{ delay time.Duration }

func (e snoozeError) Error() string { return fmt.Sprintf("snoozed for %s", e.delay) }

// Snooze returns an error with which a handler has its job run again after
// delay. It spends no retry.
func Snooze(delay time.Duration) error { return snoozeError{delay} }

type giveUpError struct{ error }

func (e giveUpError) Unwrap() error { return e.error }

// GiveUp wraps err so that the job becomes a dead letter without retries.
func GiveUp(err error) error { return giveUpError{err} }

type reasonError struct {
	error
	reason string
}

func (e reasonError) Unwrap() error { return e.error }

// WithReason gives err a short, stable name by which dead letters are grouped.
func WithReason(reason string, err error) error { return reasonError{err, reason} }

// The reasons that the framework gives by itself.
const (
	// ReasonError is for a handler's error that has no reason of its own.
	ReasonError = "error"
	// ReasonPanic is for a handler that panicked.
	ReasonPanic = "panic"
	// ReasonCrashLoop is for a job whose worker died at every run.
	ReasonCrashLoop = "crash_loop"
	// ReasonUnknownKind is for a job that had no handler.
	ReasonUnknownKind = "unknown_kind"
	// ReasonUnreadable is for a broker message or arguments that could not be decoded.
	ReasonUnreadable = "unreadable"
)

// Cause says why something is dead.
type Cause struct {
	Reason string `json:"reason" db:"reason" doc:"A stable name for the kind of failure"`
	Detail string `json:"detail" db:"detail"`
}

func causeOf(err error) Cause {
	cause := Cause{Reason: ReasonError, Detail: storable(err.Error())}
	if named, ok := errors.AsType[reasonError](err); ok {
		cause.Reason = named.reason
	}
	return cause
}

// RetryDelays holds the wait before each retry, and so also their number.
type RetryDelays []time.Duration

// DefaultRetryDelays returns three retries: after 10 seconds, 1 minute and 5 minutes.
func DefaultRetryDelays() RetryDelays {
	return RetryDelays{10 * time.Second, time.Minute, 5 * time.Minute}
}

// After returns the wait after the given number of failures, with up to a tenth
// added so that retries spread out. It returns false when none is left.
func (d RetryDelays) After(failures int) (time.Duration, bool) {
	if failures > len(d) {
		return 0, false
	}
	delay := d[failures-1]
	return delay + rand.N(delay/10+1), true
}
