package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/volley/volley/internal/pulse"
	"github.com/volley/volley/internal/telemetry"

	"github.com/volley/volley/internal/optout"

	"github.com/volley/volley/internal/batch"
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
func (r *recorder) report(group []outgoing, results []sms.Result, probe bool) {
	s, changes, weight := r.sender, make([]batch.Change, len(results)), 0
	clock := retryClock{delays: s.RetryDelays, now: time.Now()}
	var outcomes [sms.Unknown + 1]float64
	for i, result := range results {
		m := group[result.Index]
		outcomes[min(result.Outcome, sms.Unknown)]++
		if result.Outcome == sms.Throttled {
			s.line.rest()
		} else if probe && result.Outcome == sms.Temporary { // an open breaker spends no retry
			result.Outcome = sms.AccountFault
		}
		changes[i] = batch.Change{Index: m.index, Status: answered(s.slice.Statuses[m.index], result, &clock)}
		if status := &changes[i].Status; status.State == batch.Pending && status.Reason == batch.ReasonCarrierError {
			telemetry.Retries.WithLabelValues(s.line.info.Name).Inc()
		}
		weight += s.line.weight(m)
	}
	for outcome, count := range outcomes {
		if name := sms.Outcome(outcome).String(); count > 0 {
			telemetry.Sends.WithLabelValues(s.line.info.Name, name).Add(count)
			s.Policy.Pulse.Add(s.batch.MerchantID, pulse.Answer+name, count)
		}
	}
	s.line.free(weight, 0)
	r.answers <- changes
}

// record leaves a failure to the slice, which then fails the sender's next mark and its release.
func (r *recorder) record(ctx context.Context, changes []batch.Change) {
	s := r.sender
	defer s.line.free(0, len(changes))
	r.heedOptOuts(ctx, changes)
	err := s.slice.Commit(ctx, changes)
	if errors.Is(err, batch.ErrClaimLost) {
		err = s.slice.SettleLate(ctx, changes)
	}
	if err != nil {
		s.Logger.ErrorContext(ctx, "a carrier's answers were not recorded; their messages will be unknown", "batch", s.batch.ID, "messages", len(changes), "error", err)
		return
	}
	r.watchFailures(ctx, changes)
}

// heedOptOuts stops whatever else is on its way to those of whom the carrier has said so.
func (r *recorder) heedOptOuts(ctx context.Context, changes []batch.Change) {
	s := r.sender
	for i := range changes {
		if status := &changes[i].Status; status.Reason == batch.ReasonOptedOut {
			phone := s.slice.Recipients[changes[i].Index].Phone
			if err := optout.Block(ctx, s.DB, phone, sms.SenderKey(status.Channel, status.From), s.batch.MerchantID); err != nil {
				s.Logger.WarnContext(ctx, "an opt-out was not recorded; the carrier will tell again", "batch", s.batch.ID, "error", err)
			}
		}
	}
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
	if err := s.batch.PauseIfFailing(ctx, s.DB, s.Logger); err != nil {
		s.Logger.WarnContext(ctx, "cannot tell whether a batch should pause", "batch", s.batch.ID, "error", err)
	}
}
