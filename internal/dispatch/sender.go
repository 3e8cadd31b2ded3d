package dispatch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/sms"
)

// maxRebookings keeps a worker that is always late, as beside a distant Redis, from never sending.
const maxRebookings = 3

// outgoing is a pending message that is due.
type outgoing struct {
	index int
	text  string
	// parts counts those that the carrier does not have yet.
	parts int
}

// sender takes one slice through one line. For each group it waits for room,
// pays the quotas, waits for the pace, and only then marks and hands over. Its
// recorder stores the answers meanwhile.
type sender struct {
	*turn
	slice    *batch.Held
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
		if waiting = waiting[count:]; err == nil && len(waiting) > 0 && t.over() {
			err = errTurnOver
		}
	}
	s.inFlight.Wait()
	s.recorder.stop()
	if admitting.Err() != nil {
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
	composer, err := s.batch.Composer()
	if err != nil {
		return nil, nil, err
	}
	now := time.Now()
	waiting = make([]outgoing, 0, len(s.slice.Statuses))
	for index := range s.slice.Statuses {
		if !isDue(&s.slice.Statuses[index], now) {
			continue
		}
		status, text := s.slice.Statuses[index], composer.Text(s.slice.Recipients[index])
		switch {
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

// sendGroup deals with the first of the waiting messages, and returns how many.
func (s *sender) sendGroup(ctx, admitting, recording context.Context, waiting []outgoing) (int, error) {
	v, booked, err := s.admit(admitting, waiting)
	if err != nil {
		return 0, err
	}
	group := v.admitted
	changes := slices.Grow(v.capped, len(group))
	for _, m := range group {
		status := s.slice.Statuses[m.index].To(batch.Sending, "", "")
		status.Attempts++
		status.Charged, status.Channel = true, s.line.info.Name
		changes = append(changes, batch.Change{Index: m.index, Status: status})
	}
	if err := s.slice.Commit(recording, changes); err != nil {
		s.line.free(s.line.weightOf(group), len(group))
		return 0, err
	}
	if len(group) == 0 {
		return len(changes), v.full
	}
	s.inFlight.Go(func() { s.handOver(ctx, group, booked) })
	if s.batch.WaitingReason != "" {
		err = s.batch.SetWaiting(recording, s.DB, "", 0)
	}
	return len(changes), errors.Join(v.full, err)
}

// admit does all the waiting for the next group, and takes its room in the window.
func (s *sender) admit(ctx context.Context, waiting []outgoing) (v verdict, booked slot, err error) {
	leave, err := s.line.enter(ctx, s.batch.Urgent())
	if err != nil {
		return v, booked, err
	}
	defer leave()
	count, err := s.line.awaitRoom(ctx, waiting)
	if err != nil {
		return v, booked, err
	}
	if s.batch.Expired() || !s.line.channel.Ready() {
		return v, booked, errTurnOver
	}
	if v, err = s.charge(ctx, waiting[:count]); err == nil {
		booked, err = s.line.awaitSlot(ctx, v.admitted)
	}
	if err != nil {
		if ctx.Err() == nil {
			s.Logger.Warn("cannot reach Redis; messages wait", "error", err)
		}
		return v, booked, wait{waitLimiter, time.Second}
	}
	s.line.take(v.admitted)
	return v, booked, nil
}

// handOver gives a marked group to the channel, unless a slow mark has made that wrong.
func (s *sender) handOver(ctx context.Context, group []outgoing, booked slot) {
	messages := make([]sms.Message, len(group))
	for i, m := range group {
		status := &s.slice.Statuses[m.index]
		messages[i] = sms.Message{
			ID: s.slice.MessageID(m.index), To: s.slice.Recipients[m.index].Phone, Text: m.text,
			Attempt: status.Attempts, Taken: status.Taken, Reference: byte(s.quotas.firstID) + byte(s.slice.Position(m.index)),
		}
	}
	report := func(results []sms.Result) { s.recorder.report(group, results) }

	var err error
	for try := 0; try < maxRebookings && err == nil && booked.missed(); try++ {
		booked, err = s.line.awaitSlot(ctx, group)
	}
	if err == nil && !s.batch.Expired() {
		s.line.channel.Send(ctx, messages, report)
		return
	}
	results := make([]sms.Result, len(group))
	for i := range results {
		results[i] = sms.Result{Index: i, Outcome: sms.Unavailable}
	}
	report(results)
}
