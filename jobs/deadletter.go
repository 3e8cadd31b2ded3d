package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/outbox"
)

// DeadLetter is the lasting record of work that failed for the last time.
type DeadLetter struct {
	// Position rises with each new letter.
	Position int64  `db:"position"`
	ID       string `db:"id"`
	Kind     string `db:"kind"`
	// Queue is empty for a letter that is not a job, which [Requeue] cannot take.
	Queue string `db:"queue"`
	Share string `db:"share"`
	// Subject is what the letter belongs to, for filtering. It may be empty.
	Subject string          `db:"subject"`
	Payload json.RawMessage `db:"payload"`
	Cause
	Attempts int       `db:"attempts"`
	DiedAt   time.Time `db:"died_at"`
}

const letterColumns = `position, id, kind, queue, share, subject, payload, reason, detail, attempts, died_at`

// Bury records dead letters. The worker does so for jobs; a handler can for the
// items of its job. A letter whose ID is already there is left as it is.
func Bury(ctx context.Context, db outbox.DB, letters ...DeadLetter) error {
	var columns [8]pq.StringArray
	var attempts pq.Int64Array
	for _, l := range letters {
		payload := "{}"
		if l.Payload != nil {
			payload = string(l.Payload)
		}
		for i, value := range [...]string{l.ID, l.Kind, l.Queue, l.Share, l.Subject, payload, l.Reason, storable(l.Detail)} {
			columns[i] = append(columns[i], value)
		}
		attempts = append(attempts, int64(l.Attempts))
	}
	_, err := db.ExecContext(ctx, `
		INSERT INTO volley_dead_letters (id, kind, queue, share, subject, payload, reason, detail, attempts)
		SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::jsonb[], $7::text[], $8::text[], $9::int[])
		ON CONFLICT (id) DO NOTHING`,
		columns[0], columns[1], columns[2], columns[3], columns[4], columns[5], columns[6], columns[7], attempts)
	if err != nil {
		return fmt.Errorf("record dead letters: %w", err)
	}
	return nil
}

// storable shortens text, and mends what PostgreSQL would refuse in it.
func storable(text string) string {
	const limit = 1000
	return strings.ToValidUTF8(strings.ReplaceAll(text[:min(len(text), limit)], "\x00", "\uFFFD"), "\uFFFD")
}

// Filter selects dead letters. An empty field matches all.
type Filter struct {
	IDs     []string
	Kind    string
	Subject string
	Reason  string
	// After and UpTo bound the position.
	After, UpTo int64
}

const matchesFilter = `
	($1::text[] IS NULL OR id = ANY($1)) AND ($2 = '' OR kind = $2) AND ($3 = '' OR subject = $3) AND ($4 = '' OR reason = $4)
	AND position > $5 AND ($6::bigint = 0 OR position <= $6)`

func (f Filter) args() []any {
	ids := pq.StringArray(f.IDs)
	if len(ids) == 0 {
		ids = nil
	}
	return []any{ids, f.Kind, f.Subject, f.Reason, f.After, f.UpTo}
}

func selectAll[T any](ctx context.Context, db outbox.DB, query string, args ...any) (all []T, err error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, fmt.Errorf("read dead letters: %w", err)
	}
	defer rows.Close()
	if err := sqlx.StructScan(rows, &all); err != nil {
		return nil, err
	}
	return all, rows.Err()
}

// DeadLetters returns up to limit letters, oldest first.
func DeadLetters(ctx context.Context, db outbox.DB, filter Filter, limit int) ([]DeadLetter, error) {
	return selectAll[DeadLetter](ctx, db,
		`SELECT `+letterColumns+` FROM volley_dead_letters WHERE `+matchesFilter+` ORDER BY position LIMIT $7`, append(filter.args(), limit)...)
}

// CauseCount sums up the dead letters of one kind and reason. Its detail is one of theirs.
type CauseCount struct {
	Kind string `json:"kind" db:"kind"`
	Cause
	Count  int       `json:"count" db:"count"`
	Oldest time.Time `json:"oldest" db:"oldest"`
	Newest time.Time `json:"newest" db:"newest"`
	// LastPosition, as [Filter.UpTo], leaves out letters that come later.
	LastPosition int64 `json:"-" db:"last_position"`
}

// Causes groups dead letters by kind and reason, the most common first.
func Causes(ctx context.Context, db outbox.DB, filter Filter) ([]CauseCount, error) {
	return selectAll[CauseCount](ctx, db, `
		SELECT kind, reason, max(detail) AS detail, count(*), min(died_at) AS oldest, max(died_at) AS newest,
			max(position) AS last_position
		FROM volley_dead_letters WHERE `+matchesFilter+` GROUP BY kind, reason ORDER BY count DESC, kind, reason`, filter.args()...)
}

// CountDead counts the newest letters, up to limit, and those of them that are younger than age.
func CountDead(ctx context.Context, db outbox.DB, age time.Duration, limit int) (all, recent int, err error) {
	err = db.QueryRowContext(ctx, `
		SELECT count(*), count(*) FILTER (WHERE died_at > now() - make_interval(secs => $1))
		FROM (SELECT died_at FROM volley_dead_letters ORDER BY position DESC LIMIT $2) newest`, age.Seconds(), limit).Scan(&all, &recent)
	return all, recent, err
}

// Exhume removes dead letters, and returns those that were still there. Of two
// callers only one gets a letter, so do with it what is wanted in the same transaction.
func Exhume(ctx context.Context, tx outbox.DB, letters []DeadLetter) ([]DeadLetter, error) {
	// By position, since work that has died again since has a new letter with the same id.
	positions := make(pq.Int64Array, len(letters))
	for i, letter := range letters {
		positions[i] = letter.Position
	}
	// Locking in one order keeps two callers from deadlocking.
	return selectAll[DeadLetter](ctx, tx, `
		DELETE FROM volley_dead_letters WHERE position = ANY(ARRAY(
			SELECT position FROM volley_dead_letters WHERE position = ANY($1) ORDER BY position FOR UPDATE))
		RETURNING `+letterColumns, positions)
}

// Forget removes the dead letters with the given ids, whose work has been settled in another way.
func Forget(ctx context.Context, tx outbox.DB, ids ...string) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := tx.ExecContext(ctx, `DELETE FROM volley_dead_letters WHERE id = ANY($1)`, pq.StringArray(ids))
	return err
}

// Requeue enqueues exhumed jobs again, with all their retries before them.
func Requeue(ctx context.Context, tx outbox.DB, letters ...DeadLetter) error {
	messages := make([]outbox.Message, len(letters))
	for i, letter := range letters {
		if letter.Queue == "" {
			return fmt.Errorf("dead letter %s is not a job", letter.ID)
		}
		messages[i] = outbox.Message{Queue: letter.Queue, Kind: letter.Kind, Payload: letter.Payload, Share: letter.Share}
	}
	return outbox.Add(ctx, tx, messages...)
}
