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
	Refused map[string]int    `json:"refused" doc:"Letters that stay, by why: expired or unreadable"`
	Causes  []jobs.CauseCount `json:"causes" doc:"The matched letters by cause"`
}

// action is what sets a replay and a discard apart.
type action struct {
	// refusal returns why a letter has to stay, or nothing.
	refusal  func(jobs.DeadLetter) (string, error)
	messages func(context.Context, *sqlx.Tx, []batch.MessageID) error
	jobs     func(*sqlx.Tx, []jobs.DeadLetter) error
}

// Replay sends the selected letters' work again. A letter leaves the queue in the
// transaction that revives its work, so replaying twice sends once.
func (q Queue) Replay(ctx context.Context, selection Selection) (Outcome, error) {
	batches := map[string]*batch.Header{}
	return q.resolve(ctx, selection, action{
		refusal: func(letter jobs.DeadLetter) (_ string, err error) {
			if letter.Kind != batch.KindMessage {
				if letter.Queue == "" {
					return jobs.ReasonUnreadable, nil
				}
				return "", nil
			}
			if batches[letter.Subject] == nil {
				if batches[letter.Subject], err = batch.Load(ctx, q.DB, batch.Everything, uuid.MustParse(letter.Subject)); err != nil {
					return "", err
				}
			}
			if batches[letter.Subject].Expired() {
				return batch.ReasonExpired, nil
			}
			return "", nil
		},
		messages: batch.Replay,
		jobs:     func(tx *sqlx.Tx, letters []jobs.DeadLetter) error { return jobs.Requeue(ctx, tx, letters...) },
	})
}

// Discard drops the selected letters. Their messages become failed.
func (q Queue) Discard(ctx context.Context, selection Selection) (Outcome, error) {
	return q.resolve(ctx, selection, action{
		refusal:  func(jobs.DeadLetter) (string, error) { return "", nil },
		messages: batch.Discard,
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

		var chosen []jobs.DeadLetter
		for _, letter := range letters {
			if why, err := act.refusal(letter); err != nil {
				return outcome, err
			} else if why != "" {
				outcome.Refused[why]++
			} else {
				chosen = append(chosen, letter)
			}
		}
		if !selection.DryRun {
			if chosen, err = q.take(ctx, chosen, act); err != nil {
				return outcome, err
			}
		}
		outcome.Count += len(chosen)
	}
}

// take acts on those of the letters that nobody else has taken, and returns them.
func (q Queue) take(ctx context.Context, letters []jobs.DeadLetter, act action) (taken []jobs.DeadLetter, err error) {
	err = postgres.InTx(ctx, q.DB, func(tx *sqlx.Tx) error {
		if taken, err = jobs.Exhume(ctx, tx, letters); err != nil {
			return err
		}
		bySubject := map[string][]jobs.DeadLetter{}
		var plain []jobs.DeadLetter
		for _, letter := range taken {
			if letter.Kind == batch.KindMessage {
				bySubject[letter.Subject] = append(bySubject[letter.Subject], letter)
			} else {
				plain = append(plain, letter)
			}
		}
		for _, subject := range slices.Sorted(maps.Keys(bySubject)) { // one order of locks for everybody
			ids, err := messageIDs(bySubject[subject])
			if err != nil {
				return err
			}
			if err := act.messages(ctx, tx, ids); err != nil {
				return err
			}
		}
		return act.jobs(tx, plain)
	})
	return taken, err
}
