package rule

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/pause"
)

// What refuses beside the rules. No rule can have such a name.
const (
	NodeBucket = "(node)"
	Bans       = "(ban)"
	DailyQuota = "(daily quota)"
)

// Refusals are one rule's on one day.
type Refusals struct {
	Day      string `json:"day" db:"day" doc:"In UTC"`
	Rule     string `json:"rule" db:"rule"`
	Refused  int64  `json:"refused" db:"refused" doc:"Calls refused, messages skipped, and times that a batch had to wait"`
	Shadowed int64  `json:"shadowed" db:"shadowed" doc:"What it would have refused, in shadow mode"`
}

// ListRefusals returns those of the last so many days, newest first: of one rule, or with an empty name of all.
func ListRefusals(ctx context.Context, db sqlx.QueryerContext, name string, days int) (refusals []Refusals, err error) {
	err = sqlx.SelectContext(ctx, db, &refusals, `
		SELECT day::text, rule, refused, shadowed FROM refusals
		WHERE ($1 = '' OR rule = $1) AND day > current_date - $2::int ORDER BY day DESC, rule`, name, days)
	return refusals, err
}

// Tally gathers refusals in memory, so that a flood of them costs one statement a second.
type Tally struct {
	mu     sync.Mutex
	counts map[string]Refusals
}

// Add counts what a rule has refused, or in shadow mode would have.
func (t *Tally) Add(name string, shadow bool, count int) {
	if shadow {
		t.add(Refusals{Rule: name, Shadowed: int64(count)})
	} else {
		t.add(Refusals{Rule: name, Refused: int64(count)})
	}
}

func (t *Tally) add(more Refusals) {
	if more.Refused+more.Shadowed == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]Refusals{}
	}
	sum := t.counts[more.Rule]
	t.counts[more.Rule] = Refusals{Rule: more.Rule, Refused: sum.Refused + more.Refused, Shadowed: sum.Shadowed + more.Shadowed}
}

// Run stores the counts each second, and once more when ctx ends.
func (t *Tally) Run(ctx context.Context, db *sqlx.DB) {
	for ctx.Err() == nil {
		_ = pause.For(ctx, time.Second)
		t.flush(context.WithoutCancel(ctx), db)
	}
}

func (t *Tally) flush(ctx context.Context, db *sqlx.DB) {
	t.mu.Lock()
	counts := t.counts
	t.counts = nil
	t.mu.Unlock()
	if len(counts) == 0 {
		return
	}
	names := pq.StringArray(slices.Sorted(maps.Keys(counts))) // one order of locks for all nodes
	var refused, shadowed pq.Int64Array
	for _, name := range names {
		refused, shadowed = append(refused, counts[name].Refused), append(shadowed, counts[name].Shadowed)
	}
	_, err := db.ExecContext(ctx, `
		INSERT INTO refusals AS r (day, rule, refused, shadowed) SELECT current_date, * FROM unnest($1::text[], $2::bigint[], $3::bigint[])
		ON CONFLICT (day, rule) DO UPDATE SET refused = r.refused + excluded.refused, shadowed = r.shadowed + excluded.shadowed`,
		names, refused, shadowed)
	if err != nil {
		for _, count := range counts {
			t.add(count)
		}
	}
}
