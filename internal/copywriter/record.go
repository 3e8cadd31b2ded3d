package copywriter

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"

	"github.com/volley/volley/ai"
	"github.com/volley/volley/internal/batch"
	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/sms"
)

// Source is where a text is from.
type Source string

// The sources.
const (
	FromPrimary  Source = "primary"
	FromBackup   Source = "backup"
	FromTemplate Source = "template"
)

// The states of a generation.
const (
	Running = "running"
	Done    = "done"
	Failed  = "failed"
)

// The results of a step, beside [NoText] and [Rejected].
const (
	Written     = "written"
	Errored     = "error"
	TimedOut    = "timeout"
	BreakerOpen = "breaker_open"
	interrupted = "interrupted"
)

// Generation is the record of one run of the chain.
type Generation struct {
	ID         uuid.UUID `json:"id" db:"id"`
	MerchantID uuid.UUID `json:"merchant_id" db:"merchant_id"`
	Phone      string    `json:"phone,omitempty" db:"phone"`
	Brief      string    `json:"brief" db:"brief"`
	Industry   string    `json:"industry,omitempty" db:"industry"`
	Outcome    `db:"-"`
	CreatedAt  time.Time `json:"created_at" db:"created_at"`
}

// Outcome is what became of it.
type Outcome struct {
	State         string    `json:"state" enum:"running,done,failed"`
	Text          string    `json:"text" doc:"The first variant's"`
	Source        Source    `json:"source,omitempty" enum:"primary,backup,template"`
	Variants      []Variant `json:"variants" doc:"Fewer than were asked for, when some failed or were the same"`
	Reason        string    `json:"reason,omitempty"`
	Detail        string    `json:"detail,omitempty" doc:"Why it failed, or why a preset stands in"`
	Usage         ai.Usage  `json:"usage"`
	PromptVersion int       `json:"prompt_version"`
	Limited       bool      `json:"limited" doc:"The pace delayed it, or the budget ended it"`
	BreakerOpen   bool      `json:"breaker_open" doc:"It passed a back end over"`
	Steps         []Step    `json:"steps"`
}

// Variant is one text.
type Variant struct {
	Text   string `json:"text"`
	Source Source `json:"source" enum:"primary,backup,template"`
	Parts  int    `json:"parts" doc:"With the signature and the opt-out notice"`
}

// Step is one back end's turn.
type Step struct {
	Backend string `json:"backend"`
	Model   string `json:"model"`
	Result  string `json:"result" enum:"written,text_rejected,no_text,error,timeout,breaker_open,interrupted"`
	Detail  string `json:"detail,omitempty"`
	ai.Usage
	Milliseconds int64 `json:"milliseconds"`
}

type row struct {
	Generation
	Stored      []byte `db:"outcome"`
	Open        bool   `db:"open"`
	Fingerprint []byte `db:"fingerprint"`
}

func selectRows(ctx context.Context, db sqlx.QueryerContext, condition string, args ...any) (rows []row, err error) {
	err = sqlx.SelectContext(ctx, db, &rows, `
		SELECT id, merchant_id, coalesce('+' || phone, '') AS phone, brief, industry, outcome, lost_at IS NOT NULL AS open, fingerprint, created_at
		FROM generations WHERE `+condition, args...)
	for i := 0; i < len(rows) && err == nil; i++ {
		r := &rows[i]
		r.Outcome = Outcome{State: Running, Variants: []Variant{}, Steps: []Step{}}
		if r.Stored != nil {
			err = json.Unmarshal(r.Stored, &r.Outcome)
		} else if !r.Open {
			r.State, r.Reason = Failed, interrupted
		}
	}
	return rows, err
}

// findByKey returns nil when the key is free.
func findByKey(ctx context.Context, db *sqlx.DB, once idempotency.Request) (*Generation, error) {
	rows, err := selectRows(ctx, db, `merchant_id = $1 AND key = $2`, once.Caller, once.Key)
	switch {
	case err != nil || rows == nil:
		return nil, err
	case time.Since(rows[0].CreatedAt) > idempotency.Life:
		_, err = db.ExecContext(ctx, `UPDATE generations SET key = NULL WHERE id = $1`, rows[0].ID)
		return nil, err
	case !bytes.Equal(rows[0].Fingerprint, once.Fingerprint):
		return nil, idempotency.ErrReused
	}
	return &rows[0].Generation, nil
}

// Get returns one generation.
func Get(ctx context.Context, db sqlx.QueryerContext, scope batch.Scope, id uuid.UUID) (Generation, error) {
	rows, err := selectRows(ctx, db, `($1 OR merchant_id = $2) AND id = $3`, scope.All, scope.MerchantID, id)
	if err != nil {
		return Generation{}, err
	} else if rows == nil {
		return Generation{}, fault.Missing("generation")
	}
	return rows[0].Generation, nil
}

// List returns up to limit generations that came before one, newest first.
func List(ctx context.Context, db sqlx.QueryerContext, scope batch.Scope, before uuid.UUID, limit int) (all []Generation, err error) {
	rows, err := selectRows(ctx, db, scope.Narrowing()+` AND id < $2 ORDER BY id DESC LIMIT $3`, scope.MerchantID, before, limit)
	for _, r := range rows {
		all = append(all, r.Generation)
	}
	return all, err
}

// Cost is one model's for one merchant on one of its days.
type Cost struct {
	Day        string    `json:"day" db:"day"`
	MerchantID uuid.UUID `json:"merchant_id" db:"merchant_id"`
	Merchant   string    `json:"merchant" db:"merchant"`
	Model      string    `json:"model" db:"model" doc:"template counts the presets that stood in"`
	Calls      int64     `json:"calls" db:"calls"`
	Failures   int64     `json:"failures" db:"failures" doc:"Calls that gave no usable text, or met an open breaker"`
	ai.Usage
}

// Costs returns those of the days from one to another.
func Costs(ctx context.Context, db *sqlx.DB, scope batch.Scope, from, to string) (costs []Cost, err error) {
	if err := settle(ctx, db, scope); err != nil {
		return nil, err
	}
	err = sqlx.SelectContext(ctx, db, &costs, `
		SELECT day::text, merchant_id, name AS merchant, model, calls, failures, prompt_tokens, completion_tokens, total_tokens, round(cost, 9)::float8 AS cost
		FROM token_costs JOIN merchants ON id = merchant_id WHERE ($1 OR merchant_id = $2) AND day BETWEEN $3::date AND $4::date ORDER BY 1, 3, 4`,
		scope.All, scope.MerchantID, from, to)
	return costs, err
}

// Erase deletes the generations for a person. What they cost still counts.
func Erase(ctx context.Context, db sqlx.ExecerContext, scope batch.Scope, phone sms.Number) error {
	_, err := db.ExecContext(ctx, `
		WITH ended AS (DELETE FROM generations WHERE phone = $3 AND ($1 OR merchant_id = $2) AND lost_at IS NULL)
		UPDATE generations SET brief = '' WHERE phone = $3 AND ($1 OR merchant_id = $2) AND lost_at IS NOT NULL`, scope.All, scope.MerchantID, phone)
	return err
}

// Prune deletes some of the generations that are older than age, and returns how many.
func Prune(ctx context.Context, db sqlx.ExecerContext, age time.Duration) (int64, error) {
	return postgres.DeleteOld(ctx, db, "generations", "created_at", age)
}
