package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/jobs"
	"github.com/volley/volley/sms"
)

// recorder stores a sender's answers. Whatever comes while it writes is its next
// group, so a lone answer waits for no timer, and a flood takes few statements.
type recorder struct {
	sender  *sender
	answers chan []batch.Change
	stopped chan struct{}
	// The outcomes so far, which tell when it is worth asking whether the whole batch fails.
	failures, successes int
}

func startRecorder(ctx context.Context, s *sender) *recorder {
	// Room for an answer at a time, so that a channel never waits for the database.
	room := min(len(s.slice.Statuses), 2*s.line.info.Window)
	r := &recorder{sender: s, answers: make(chan []batch.Change, room), stopped: make(chan struct{})}
	go func() {
		defer close(r.stopped)
		for changes := range r.answers {
			for range len(r.answers) {
				changes = append(changes, <-r.answers...)
			}
			r.record(ctx, changes)
		}
	}()
	return r
}

// stop returns when all that was reported has been dealt with.
func (r *recorder) stop() {
	close(r.answers)
	<-r.stopped
}

// report takes some of a group's results from the channel.
func (r *recorder) report(group []outgoing, results []sms.Result) {
	s, changes, weight := r.sender, make([]batch.Change, len(results)), 0
	clock := retryClock{delays: s.RetryDelays, now: time.Now()}
	for i, result := range results {
		m := group[result.Index]
		if result.Outcome == sms.Throttled {
			s.line.rest()
		}
		changes[i] = batch.Change{Index: m.index, Status: answered(s.slice.Statuses[m.index], result, &clock)}
		weight += s.line.weight(m)
	}
	s.line.free(weight, 0)
	r.answers <- changes
}

// record leaves a failure to the slice, which then fails the sender's next mark and its release.
func (r *recorder) record(ctx context.Context, changes []batch.Change) {
	s := r.sender
	defer s.line.free(0, len(changes))
	err := s.slice.Commit(ctx, changes)
	if errors.Is(err, batch.ErrClaimLost) {
		err = s.slice.SettleLate(ctx, changes)
	}
	if err != nil {
		s.Logger.Error("a carrier's answers were not recorded; their messages will be unknown", "batch", s.batch.ID, "messages", len(changes), "error", err)
		return
	}
	r.watchFailures(ctx, changes)
}

func (r *recorder) watchFailures(ctx context.Context, changes []batch.Change) {
	s, before := r.sender, r.failures
	for i := range changes {
		switch changes[i].Status.State {
		case batch.Failed, batch.Dead:
			r.failures++
		case batch.Sent:
			r.successes++
		default:
		}
	}
	if r.failures == before || !batch.Failing(r.failures, r.successes) {
		return
	}
	if paused, err := s.batch.PauseIfFailing(ctx, s.DB); err != nil {
		s.Logger.Warn("cannot tell whether a batch should pause", "batch", s.batch.ID, "error", err)
	} else if paused {
		s.Logger.Error("a batch has paused itself: nearly all of its messages fail", "batch", s.batch.ID)
	}
}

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
