package dispatch

import (
	"slices"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/jobs"
	"github.com/volley/volley/sms"
)

// answered returns the status that a result gives a message that is being sent.
func answered(status batch.Status, result sms.Result, clock *retryClock) batch.Status {
	status.Taken |= result.Taken
	if status.CarrierIDs == nil {
		status.CarrierIDs = result.CarrierIDs
	} else {
		status.CarrierIDs = slices.Concat(status.CarrierIDs, result.CarrierIDs)
	}

	switch result.Outcome {
	case sms.Accepted:
		status.Taken = 0
		return status.To(batch.Sent, "", "")
	case sms.Rejected:
		return status.To(batch.Failed, batch.ReasonRejected, result.Detail)
	case sms.OptedOut:
		return status.Withheld(batch.ReasonOptedOut, result.Detail)
	case sms.AccountFault:
		status = status.To(batch.Pending, waitChannel, result.Detail)
		// It may be only this merchant's sender or template, which holds no channel.
		status.NotBefore = clock.now.Add(min(time.Duration(status.Attempts)*time.Second, longestHold))
		return status
	case sms.Temporary:
		status.Failures++
		due, retry := clock.after(status.Failures)
		if !retry {
			return status.To(batch.Dead, batch.ReasonCarrierError, result.Detail)
		}
		status = status.To(batch.Pending, batch.ReasonCarrierError, result.Detail)
		status.NotBefore = due
		return status
	case sms.Throttled, sms.Unavailable:
		reason := batch.ReasonThrottled
		if result.Outcome == sms.Unavailable {
			reason = waitChannel
		}
		status = status.To(batch.Pending, reason, result.Detail)
		status.Attempts--
		status.NotBefore = clock.now.Add(throttleRest)
		return status
	default:
		return status.To(batch.Unknown, batch.ReasonNoAnswer, result.Detail)
	}
}

// retryClock gives messages that failed together one time, so that they are retried as a group.
type retryClock struct {
	delays jobs.RetryDelays
	now    time.Time
	due    map[int]time.Time
}

func (c *retryClock) after(failures int) (time.Time, bool) {
	if due, known := c.due[failures]; known {
		return due, true
	}
	delay, retry := c.delays.After(failures)
	if retry {
		if c.due == nil {
			c.due = map[int]time.Time{}
		}
		c.due[failures] = c.now.Add(delay)
	}
	return c.now.Add(delay), retry
}
