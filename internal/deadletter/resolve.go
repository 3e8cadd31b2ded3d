package deadletter

import (
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/jobs"
)

// step is how many letters one transaction takes.
const step = 1000

// Selection names the letters to replay or discard. All that it gives must match.
type Selection struct {
	IDs []string `json:"ids,omitempty" maxItems:"1000"`
	Filter
	All    bool `json:"all,omitempty" doc:"Needed when nothing else narrows the selection"`
	DryRun bool `json:"dry_run,omitempty" doc:"Count, and change nothing"`
}

// Outcome is what a replay or a discard did or, in a dry run, would do.
type Outcome struct {
	DryRun  bool              `json:"dry_run"`
	Matched int               `json:"matched"`
	Count   int               `json:"count" doc:"How many were replayed or discarded"`
	Refused map[string]int    `json:"refused" doc:"Letters that stay, by why: cancelled, expired or unreadable"`
	Causes  []jobs.CauseCount `json:"causes" doc:"The matched letters by cause"`
}

// action is what sets a replay and a discard apart.
type action struct {
	// refusal returns why a letter has to stay, or nothing. Only a message has a batch.
	refusal  func(jobs.DeadLetter, *batch.Header) string
	messages func(*batch.Header, context.Context, *sqlx.Tx, []batch.MessageID) error
	jobs     func(*sqlx.Tx, []jobs.DeadLetter) error
}

// Replay sends the selected letters' work again. A letter leaves the queue in the
// transaction that revives its work, so replaying twice sends once.
func (q Queue) Replay(ctx context.Context, selection Selection) (Outcome, error) {
	return q.resolve(ctx, selection, action{
		refusal: func(letter jobs.DeadLetter, h *batch.Header) string {
			switch {
			case h == nil && letter.Queue == "":
				return jobs.ReasonUnreadable
			case h != nil && h.State == batch.Cancelled:
				return batch.ReasonCancelled
			case h != nil && h.Expired():
				return batch.ReasonExpired
			}
			return ""
		},
		messages: (*batch.Header).Replay,
		jobs:     func(tx *sqlx.Tx, letters []jobs.DeadLetter) error { return jobs.Requeue(ctx, tx, letters...) },
	})
}

// Discard drops the selected letters. Their messages become failed.
func (q Queue) Discard(ctx context.Context, selection Selection) (Outcome, error) {
	return q.resolve(ctx, selection, action{
		refusal:  func(jobs.DeadLetter, *batch.Header) string { return "" },
		messages: (*batch.Header).Discard,
		jobs:     func(*sqlx.Tx, []jobs.DeadLetter) error { return nil },
	})
}

func (q Queue) resolve(ctx context.Context, selection Selection, act action) (Outcome, error) {
	if len(selection.IDs) == 0 && selection.Filter == (Filter{}) && !selection.All {
		return Outcome{}, fault.Invalid.New("nothing_selected", "name the dead letters by id, batch, reason or kind, or ask for all")
	}
	filter := selection.forJobs()
	filter.IDs = selection.IDs
	causes, err := jobs.Causes(ctx, q.DB, filter)
	outcome := Outcome{DryRun: selection.DryRun, Refused: map[string]int{}, Causes: append([]jobs.CauseCount{}, causes...)}
	if err != nil || len(causes) == 0 {
		return outcome, err
	}
	// What is replayed and dies again meanwhile lies beyond UpTo, and is left alone.
	for _, cause := range causes {
		outcome.Matched, filter.UpTo = outcome.Matched+cause.Count, max(filter.UpTo, cause.LastPosition)
	}

	for {
		letters, err := jobs.DeadLetters(ctx, q.DB, filter, step)
		if err != nil || len(letters) == 0 {
			return outcome, err
		}
		filter.After = letters[len(letters)-1].Position

		bySubject := map[string][]jobs.DeadLetter{}
		for _, letter := range letters {
			if letter.Kind != batch.KindMessage {
				letter.Subject = ""
			}
			bySubject[letter.Subject] = append(bySubject[letter.Subject], letter)
		}
		err = postgres.InTx(ctx, q.DB, func(tx *sqlx.Tx) error {
			for _, subject := range slices.Sorted(maps.Keys(bySubject)) { // one order of locks for everybody
				if err := outcome.take(ctx, tx, subject, bySubject[subject], act); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return outcome, err
		}
	}
}

// take acts on one batch's letters, or without a batch on jobs, unless somebody else has taken them.
func (o *Outcome) take(ctx context.Context, tx *sqlx.Tx, batchID string, letters []jobs.DeadLetter, act action) (err error) {
	var h *batch.Header
	if batchID != "" {
		if h, err = batch.Lock(ctx, tx, batch.Everything, uuid.MustParse(batchID)); fault.IsMissing(err) { // it is being pruned
			return nil
		} else if err != nil {
			return err
		}
	}
	letters = slices.DeleteFunc(letters, func(letter jobs.DeadLetter) bool {
		why := act.refusal(letter, h)
		if why != "" {
			o.Refused[why]++
		}
		return why != ""
	})
	if !o.DryRun {
		if letters, err = jobs.Exhume(ctx, tx, letters); err != nil {
			return err
		}
	}
	if o.Count += len(letters); o.DryRun {
		return nil
	} else if h == nil {
		return act.jobs(tx, letters)
	}
	ids, err := messageIDs(letters)
	if err != nil {
		return err
	}
	return act.messages(h, ctx, tx, ids)
}
