package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/coupon"
	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/sms"
)

const (
	// A rule's wait of up to briefWait is sat out in the turn, but for at least gatherWait, so that a group's worth of room gathers.
	briefWait, gatherWait = 250 * time.Millisecond, 10 * time.Millisecond
	// maxRebookings keeps a worker that is always late, as beside a distant Redis, from never sending.
	maxRebookings = 3
)

// outgoing is a pending message that is due.
type outgoing struct {
	index int
	text  string
	// parts counts those that the carrier does not have yet.
	parts int
	// grant is the coupon's code that it is about to get.
	grant coupon.Grant
}

// sender takes one slice through one line. For each group it waits for room,
// pays the quotas, waits for the pace, and only then marks and hands over. Its
// recorder stores the answers meanwhile.
type sender struct {
	*turn
	slice    *batch.Held
	composer *batch.Composer
	line     *line
	recorder *recorder
	inFlight sync.WaitGroup
}

func (t *turn) send(ctx, recording context.Context, slice *batch.Held) error {
	s := &sender{turn: t, slice: slice, line: t.chooseLine(slice)}
	if s.line == nil {
		return wait{waitChannel, time.Second}
	}
	waiting, setAside, err := s.due()
	if err != nil {
		return err
	}
	if err := slice.Commit(recording, setAside); err != nil {
		return err
	}

	// A drain ends the waits at once, and leaves what is in flight to ctx.
	admitting, stopAdmitting := context.WithCancel(ctx)
	defer stopAdmitting()
	defer context.AfterFunc(t.job.Stopping, stopAdmitting)()

	s.recorder = startRecorder(recording, s)
	for len(waiting) > 0 && err == nil {
		var count int
		count, err = s.sendGroup(ctx, admitting, recording, waiting)
		waiting = waiting[count:]
		if w, ok := errors.AsType[wait](err); ok && w.reason != "" && w.length <= briefWait {
			err = pause.For(admitting, max(w.length, gatherWait))
		} else if errors.Is(err, batch.ErrOverQuota) { // as at a turn's first group, when it knows of no quota
			err = t.refreshQuota(admitting, s.nextUnpaid(waiting))
		}
		if err == nil && len(waiting) > 0 && t.over() {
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

// chooseLine returns the first line that is ready, but prefers one that has some
// parts of a message, since all of its parts must take the same.
func (t *turn) chooseLine(slice *batch.Held) (chosen *line) {
	for _, l := range t.lines {
		if !l.channel.Ready() {
			continue
		}
		if chosen == nil || slices.ContainsFunc(slice.Statuses, func(status batch.Status) bool {
			return isDue(&status, time.Now()) && status.Taken != 0 && status.Channel == l.info.Name
		}) {
			chosen = l
		}
	}
	return chosen
}

func isDue(status *batch.Status, now time.Time) bool {
	return status.State == batch.Pending && !status.NotBefore.After(now)
}

// due composes the messages that can go now, and sets aside those that cannot take this line.
func (s *sender) due() (waiting []outgoing, setAside []batch.Change, err error) {
	if s.composer, err = s.batch.Composer(); err != nil {
		return nil, nil, err
	}
	now := time.Now()
	waiting = make([]outgoing, 0, len(s.slice.Statuses))
	for index := range s.slice.Statuses {
		if !isDue(&s.slice.Statuses[index], now) {
			continue
		}
		status, recipient := s.slice.Statuses[index], s.slice.Recipients[index]
		if recipient.Phone == 0 {
			setAside = append(setAside, batch.Change{Index: index, Status: status.Withheld(batch.ReasonErased, "")})
			continue
		}
		switch text := s.composer.Text(recipient, status.Code); {
		case batch.TooLong(text):
			status = status.To(batch.Skipped, batch.ReasonTooLong, batch.TooLongDetail)
		case status.Taken != 0 && status.Channel != s.line.info.Name:
			status.NotBefore = now.Add(5 * time.Second)
		default:
			waiting = append(waiting, outgoing{index: index, text: text, parts: sms.CountParts(text) - status.Taken.Len()})
			continue
		}
		setAside = append(setAside, batch.Change{Index: index, Status: status})
	}
	return waiting, setAside, nil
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
	handover := batch.Handover{Channel: s.line.info.Name, At: time.Now().Unix(), Price: batch.PriceOf(s.line.info.Price)}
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
		return 0, err
	}
	if s.quotaLeft -= int64(a.unpaid); len(group) == 0 {
		return len(changes), a.held
	}
	s.moved = true
	s.inFlight.Go(func() { s.handOver(ctx, group, booked) })
	if s.batch.WaitingReason != "" {
		err = s.batch.SetWaiting(recording, s.DB, "", 0)
	}
	return len(changes), cmp.Or(err, a.held)
}

// refund gives the rules back what was charged for a group that does not go.
func (s *sender) refund(ctx context.Context, a admission) {
	if err := s.Policy.Limiter.RefundGroup(context.WithoutCancel(ctx), a.verdict.GroupDecision, 0); err != nil {
		s.Logger.Warn("a group that was not sent stays charged", "batch", s.batch.ID, "error", err)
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
	if s.closure() != nil || !s.line.channel.Ready() {
		return a, booked, errTurnOver
	}
	if a, err = s.screen(ctx, waiting[:count]); err != nil {
		return a, booked, err
	}
	if booked, err = s.line.awaitSlot(ctx, a.admitted); err != nil {
		s.refund(ctx, a)
		return a, booked, err
	}
	s.line.take(a.admitted)
	return a, booked, nil
}

// barred reports whether an expiry or a ban has come while a group waited for its slot.
func (s *sender) barred(messages []sms.Message) bool {
	bans := s.Policy.Bans()
	return s.batch.Expired() || bans.Merchant(s.batch.MerchantID) ||
		slices.ContainsFunc(messages, func(m sms.Message) bool { return bans.Phone(m.To) })
}

// handOver gives a marked group to the channel, unless a slow mark has made that wrong.
func (s *sender) handOver(ctx context.Context, group []outgoing, booked slot) {
	messages := make([]sms.Message, len(group))
	for i, m := range group {
		status := &s.slice.Statuses[m.index]
		messages[i] = sms.Message{
			ID: s.slice.MessageID(m.index), To: s.slice.Recipients[m.index].Phone, Text: m.text,
			Attempt: status.Attempts, Taken: status.Taken, Reference: byte(s.messageKey(m)),
		}
	}
	report := func(results []sms.Result) { s.recorder.report(group, results) }

	var err error
	for try := 0; try < maxRebookings && err == nil && booked.missed(); try++ {
		booked, err = s.line.awaitSlot(ctx, group)
	}
	if err == nil && !s.barred(messages) {
		s.line.channel.Send(ctx, messages, report)
		return
	}
	results := make([]sms.Result, len(group))
	for i := range results {
		results[i] = sms.Result{Index: i, Outcome: sms.Unavailable}
	}
	report(results)
}
