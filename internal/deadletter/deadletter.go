// Package deadletter is the operator's view of the dead-letter queue, where dead
// messages and the framework's dead jobs lie side by side.
package deadletter

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/jobs"
)

// Letter is one dead letter.
type Letter struct {
	ID   string `json:"id" doc:"For a message, the message's own id"`
	Kind string `json:"kind" doc:"message, broker_message, or the kind of a job"`
	jobs.Cause
	Attempts int             `json:"attempts"`
	DiedAt   time.Time       `json:"died_at"`
	BatchID  string          `json:"batch_id,omitempty"`
	Message  *batch.Message  `json:"message,omitempty"`
	Payload  json.RawMessage `json:"payload,omitempty" doc:"A job's arguments"`
	// Position is its place in the queue, for paging.
	Position int64 `json:"-"`
}

// Filter selects letters. An empty field matches all.
type Filter struct {
	BatchID string `json:"batch_id,omitempty" query:"batch_id" format:"uuid"`
	Reason  string `json:"reason,omitempty" query:"reason"`
	Kind    string `json:"kind,omitempty" query:"kind"`
}

func (f Filter) forJobs() jobs.Filter {
	return jobs.Filter{Subject: strings.ToLower(f.BatchID), Reason: f.Reason, Kind: f.Kind}
}

// Queue is the dead-letter queue of one database.
type Queue struct{ DB *sqlx.DB }

// List returns up to limit letters that lie after a position, oldest first.
func (q Queue) List(ctx context.Context, filter Filter, after int64, limit int) ([]Letter, error) {
	selected := filter.forJobs()
	selected.After = after
	return q.read(ctx, selected, limit)
}

// Get returns one letter.
func (q Queue) Get(ctx context.Context, id string) (Letter, error) {
	letters, err := q.read(ctx, jobs.Filter{IDs: []string{id}}, 1)
	if err != nil {
		return Letter{}, err
	} else if len(letters) == 0 {
		return Letter{}, fault.Missing("dead letter")
	}
	return letters[0], nil
}

// Causes counts letters by their cause, the most common first.
func (q Queue) Causes(ctx context.Context, filter Filter) ([]jobs.CauseCount, error) {
	return jobs.Causes(ctx, q.DB, filter.forJobs())
}

func (q Queue) read(ctx context.Context, filter jobs.Filter, limit int) ([]Letter, error) {
	stored, err := jobs.DeadLetters(ctx, q.DB, filter, limit)
	if err != nil {
		return nil, err
	}
	ids, err := messageIDs(stored)
	if err != nil {
		return nil, err
	}
	var messages []batch.Message
	if len(ids) > 0 {
		if messages, err = batch.GetMessages(ctx, q.DB, batch.Everything, ids...); err != nil {
			return nil, err
		}
	}
	letters := make([]Letter, len(stored))
	for i, l := range stored {
		letters[i] = Letter{ID: l.ID, Kind: l.Kind, Cause: l.Cause, Attempts: l.Attempts, DiedAt: l.DiedAt, Position: l.Position}
		if l.Kind == batch.KindMessage {
			letters[i].BatchID, letters[i].Message, messages = l.Subject, &messages[0], messages[1:]
		} else {
			letters[i].Payload = l.Payload
		}
	}
	return letters, nil
}

// messageIDs returns the ids of those letters that are messages.
func messageIDs(letters []jobs.DeadLetter) (ids []batch.MessageID, err error) {
	for _, letter := range letters {
		if letter.Kind != batch.KindMessage {
			continue
		}
		id, err := batch.ParseMessageID(letter.ID)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}
