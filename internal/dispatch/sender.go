package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/volley/volley/internal/telemetry"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/sms"
)

const (
	// A rule's wait of up to briefWait is sat out in the turn, but for at least gatherWait, so that a group's worth of room gathers.
	briefWait, gatherWait = 250 * time.Millisecond, 10 * time.Millisecond
	// maxRebookings keeps a worker that is always late, as beside a distant Redis, from never sending.
	maxRebookings = 3
)

// sender takes a plan's messages through one line. For each group it waits for room,
// pays the quotas, waits for the pace, and only then marks and hands over. Its
// recorder stores the answers meanwhile.
type sender struct {
	*plan
	line     *line
	recorder *recorder
	inFlight sync.WaitGroup
}

// send works on a slice through all of its lines at once.
func (t *turn) send(ctx, recording context.Context, slice *batch.Held) error {
	p, err := t.newPlan(ctx, slice)
	if err != nil {
		return err
	} else if err := slice.Commit(recording, p.withheld); err != nil {
		return err
	}
	var senders sync.WaitGroup
	ends := make([]error, len(t.lines))
	for place, waiting := range p.waiting {
		if len(waiting) > 0 {
			senders.Go(func() { ends[place] = (&sender{plan: p, line: t.lines[place]}).run(ctx, recording, waiting) })
		}
	}
	senders.Wait()
	if i := slices.IndexFunc(ends, func(err error) bool { return err != nil && !errors.Is(err, errTurnOver) }); i >= 0 {
		return ends[i]
	}
	return cmp.Or(ends...)
}

func (s *sender) run(ctx, recording context.Context, waiting []outgoing) (err error) {
	// A drain ends the waits at once, and leaves what is in flight to ctx.
	admitting, stopAdmitting := context.WithCancel(ctx)
	defer stopAdmitting()
	defer context.AfterFunc(s.job.Stopping, stopAdmitting)()

	s.recorder = startRecorder(recording, s)
	for len(waiting) > 0 && err == nil {
		var count int
		count, err = s.sendGroup(ctx, admitting, recording, waiting)
		waiting = waiting[count:]
		if w, ok := errors.AsType[wait](err); ok && w.reason != "" && w.length <= briefWait {
			err = pause.For(admitting, max(w.length, gatherWait))
		} else if errors.Is(err, batch.ErrOverQuota) { // as at a turn's first group, when it knows of no quota
			err = s.refreshQuota(admitting, s.nextUnpaid(waiting))
		}
		if err == nil && len(waiting) > 0 && s.over() {
			err = errTurnOver
		}
	}
	s.inFlight.Wait()
	s.recorder.stop()
	if admitting.Err() != nil || errors.Is(err, batch.ErrStopped) {
		return errTurnOver
	}
	return err
}

// nextUnpaid returns the parts of the first message that has not paid the quotas.
func (s *sender) nextUnpaid(waiting []outgoing) int {
	if i := slices.IndexFunc(waiting, func(m outgoing) bool { return !s.paid(m) }); i >= 0 {
		return waiting[i].parts
	}
	return 0
}

// sendGroup deals with the first of the waiting messages, and returns how many.
func (s *sender) sendGroup(ctx, admitting, recording context.Context, waiting []outgoing) (int, error) {
	a, booked, err := s.admit(admitting, waiting)
	if err != nil {
		return 0, err
	}
	group := a.admitted
	changes := slices.Grow(a.withheld, len(group))
	handover := batch.Handover{Channel: s.line.info.Name, From: cmp.Or(s.owner.Sender, s.line.info.From), At: time.Now().Unix(), Price: batch.PriceOf(s.line.info.Price)}
	spending := batch.Spending{Parts: a.unpaid}
	for i, m := range group {
		status := s.slice.Statuses[m.index].To(batch.Sending, "", "")
		if m.grant.Code != 0 {
			m.grant.AddTo(&spending.Codes)
			status.Code, group[i].text = m.grant.Code, s.composer.Text(s.slice.Recipients[m.index], m.grant.Code)
		}
		status.Attempts++
		handover.Parts = m.parts + status.Taken.Len()
		status.Charged, status.Handover = true, handover
		changes = append(changes, batch.Change{Index: m.index, Status: status})
	}
	if err := s.slice.Mark(recording, changes, spending); err != nil {
		s.line.free(s.line.weightOf(group), len(group))
		s.refund(recording, a)
		a.pass.end()
		return 0, err
	}
	if s.quotaLeft.Add(-int64(a.unpaid)); len(group) == 0 {
		a.pass.end()
		return len(changes), a.held
	}
	s.inFlight.Go(func() { s.handOver(ctx, group, booked, a.pass) })
	if !s.moved.Swap(true) && s.batch.WaitingReason != "" {
		err = s.batch.SetWaiting(recording, s.DB, "", 0)
	}
	return len(changes), cmp.Or(err, a.held)
}

// refund gives the rules back what was charged for a group that does not go.
func (s *sender) refund(ctx context.Context, a admission) {
	if err := s.Policy.Limiter.RefundGroup(context.WithoutCancel(ctx), a.verdict.GroupDecision, 0); err != nil {
		s.Logger.WarnContext(ctx, "a group that was not sent stays charged", "batch", s.batch.ID, "error", err)
	}
}

// admit does all the waiting for the next group, and takes its room in the window.
func (s *sender) admit(ctx context.Context, waiting []outgoing) (a admission, booked slot, err error) {
	leave, err := s.line.enter(ctx, s.batch)
	if err != nil {
		return a, booked, err
	}
	defer leave()
	count, err := s.line.awaitRoom(ctx, waiting)
	if err != nil {
		return a, booked, err
	}
	if s.closure() != nil || s.mustStop() {
		return a, booked, errTurnOver
	}
	if s.line.rate() > 0 && !s.batch.Urgent() && s.Policy.ShareUnsettled() {
		return a, booked, wait{waitLimiter, briefWait}
	}
	pass := s.line.breaker.admit()
	if pass == nil {
		return a, booked, errTurnOver
	} else if pass.probe {
		count = 1
	}
	if a, err = s.screen(ctx, waiting[:count]); err == nil {
		if booked, err = s.line.awaitSlot(ctx, a.admitted); err != nil {
			s.refund(ctx, a)
		}
	}
	if a.pass = pass; err != nil {
		pass.end()
		return a, booked, err
	}
	s.line.take(a.admitted)
	return a, booked, nil
}

// mustStop reports whether the sending hours have ended, or the line has gone, since the plan was made.
func (s *sender) mustStop() bool { return !time.Now().Before(s.closes) || !s.line.up() }

// barred reports whether something has come in the way while a group waited for its slot.
func (s *sender) barred(messages []sms.Message) bool {
	bans := s.Policy.Bans()
	return s.batch.Expired() || s.mustStop() || bans.Merchant(s.batch.MerchantID) ||
		slices.ContainsFunc(messages, func(m sms.Message) bool { return bans.Phone(m.To) })
}

// handOver gives a marked group to the channel, unless a slow mark has made that wrong.
func (s *sender) handOver(ctx context.Context, group []outgoing, booked slot, pass *pass) {
	defer pass.end()
	messages := make([]sms.Message, len(group))
	for i, m := range group {
		status, recipient := &s.slice.Statuses[m.index], s.slice.Recipients[m.index]
		messages[i] = sms.Message{
			ID: s.slice.MessageID(m.index), To: recipient.Phone, From: s.owner.Sender,
			Text:     s.composer.ForCarrier(m.text, recipient.Phone, &s.line.info),
			Template: s.composer.Template(recipient, status.Code, s.line.info.Name),
			Attempt:  status.Attempts, Taken: status.Taken, Reference: byte(s.messageKey(m)),
		}
	}
	report := func(results []sms.Result) {
		// The sandbox fails by number, and a drain's losses are not the channel's.
		for i := 0; i < len(results) && !s.line.info.Sandbox && ctx.Err() == nil; i++ {
			pass.note(&results[i], messages[results[i].Index].Attempt)
		}
		s.recorder.report(group, results, pass.probe)
	}

	var err error
	for try := 0; try < maxRebookings && err == nil && booked.missed(); try++ {
		booked, err = s.line.awaitSlot(ctx, group)
	}
	if err == nil && !s.barred(messages) {
		s.transmit(ctx, messages, report)
		return
	}
	results := make([]sms.Result, len(group))
	for i := range results {
		results[i] = sms.Result{Index: i, Outcome: sms.Unavailable}
	}
	report(results)
}

// tracedGroups is how many of a turn's groups get a span, or a large batch would make a trace that no viewer opens.
const tracedGroups = 20

func (s *sender) transmit(ctx context.Context, messages []sms.Message, report func([]sms.Result)) {
	name, began := s.line.info.Name, time.Now()
	if s.groups.Add(1) <= tracedGroups {
		var span trace.Span
		ctx, span = telemetry.Span(ctx, "send "+name, trace.SpanKindClient, attribute.Int("volley.messages", len(messages)), attribute.Stringer("volley.batch", s.batch.ID))
		defer span.End()
	}
	s.line.channel.Send(ctx, messages, report)
	telemetry.SendSeconds.WithLabelValues(name).Observe(time.Since(began).Seconds())
}
