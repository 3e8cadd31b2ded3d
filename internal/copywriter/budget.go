package copywriter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"

	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/postgres"
)

// usualRequest is, beside the prompt and the brief, enough for a request with the default max_tokens.
const usualRequest = 2000

// open stores the generation as running, and reserves what its first requests can cost.
func (j *job) open(ctx context.Context) error {
	if len(j.Backends) > 0 {
		j.unspent = int64(max(j.Variants, 1) * (len(j.prompt.Instructions) + len(j.Brief) + usualRequest))
	}
	g, once := &j.generation, j.options.Once
	err := j.DB.QueryRowContext(ctx, `
		WITH opened AS (
			INSERT INTO generations (id, merchant_id, day, key, fingerprint, phone, brief, industry, reserved, lost_at)
			SELECT $1, merchant_id, day, nullif($3, ''), $4, nullif($5::bigint, 0), $6, $7, $8, now() + make_interval(secs => $9)
			FROM daily_quotas WHERE merchant_id = $2 RETURNING merchant_id, day, reserved, created_at)
		SELECT created_at, reserve_tokens(merchant_id, day, reserved) FROM opened`,
		g.ID, g.MerchantID, once.Key, once.Fingerprint, j.Phone, g.Brief, g.Industry, j.unspent, (j.Lane.whole+30*time.Second).Seconds(),
	).Scan(&g.CreatedAt, new([]byte))
	if pq.As(err, pqerror.UniqueViolation) != nil {
		return idempotency.ErrRacing
	}
	return j.refusalOf(ctx, err, j.unspent)
}

// reserve implements [ai.Prompt.Reserve].
func (j *job) reserve(ctx context.Context, tokens int64) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if short := tokens - j.unspent; short > 0 {
		err := j.DB.QueryRowContext(ctx, `
			WITH raised AS (UPDATE generations SET reserved = reserved + $2 WHERE id = $1 AND lost_at IS NOT NULL RETURNING merchant_id, day)
			SELECT reserve_tokens(merchant_id, day, $2) FROM raised`, j.generation.ID, short).Scan(new([]byte))
		if err != nil {
			return ownError{j.refusalOf(ctx, err, short)}
		}
		j.unspent += short
	}
	j.unspent -= tokens
	return nil
}

// refusalOf tells a budget that is spent from one that others have only reserved.
func (j *job) refusalOf(ctx context.Context, err error, wanted int64) error {
	if pq.As(err, "VQ002") == nil {
		return err
	}
	budget, err := GetBudget(ctx, j.DB, j.MerchantID)
	if err != nil {
		return err
	} else if budget.Spent+wanted <= budget.Limit {
		return Wait{WaitBudget, time.Now().Add(time.Second)}
	}
	return Wait{WaitBudget, j.resetsAt}
}

// closeGeneration gives the reservation back, and books what was spent. It does so once, however often it is sent.
const closeGeneration = `
	WITH closed AS (
		UPDATE generations SET outcome = $2, reserved = 0, lost_at = NULL, key = CASE WHEN $3 THEN key END
		FROM (SELECT reserved FROM generations WHERE id = $1 FOR UPDATE) before
		WHERE id = $1 AND outcome IS NULL RETURNING merchant_id, day, before.reserved
	), budget AS (
		UPDATE token_days t SET reserved = t.reserved - closed.reserved, spent = spent + $4
		FROM closed WHERE (t.merchant_id, t.day) = (closed.merchant_id, closed.day) RETURNING t.merchant_id, t.day)
	INSERT INTO token_costs AS c
	SELECT day, merchant_id, model, count(*), count(*) FILTER (WHERE result <> 'written'), sum(prompt_tokens), sum(completion_tokens), sum(total_tokens), sum(cost)
	FROM budget, jsonb_to_recordset($2::jsonb->'steps') AS step (model text, result text, prompt_tokens bigint, completion_tokens bigint, total_tokens bigint, cost numeric)
	GROUP BY day, merchant_id, model
	ON CONFLICT (day, merchant_id, model) DO UPDATE SET calls = c.calls + excluded.calls, failures = c.failures + excluded.failures,
		prompt_tokens = c.prompt_tokens + excluded.prompt_tokens, completion_tokens = c.completion_tokens + excluded.completion_tokens,
		total_tokens = c.total_tokens + excluded.total_tokens, cost = c.cost + excluded.cost`

// close records the generation even when its caller has gone, and waits out a short outage: the tokens are spent.
func (j *job) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	g := j.generation
	outcome, err := json.Marshal(g.Outcome)
	if err != nil {
		return err
	}
	record := func(db sqlx.ExecerContext) error {
		_, err := db.ExecContext(ctx, closeGeneration, g.ID, string(outcome), g.State == Done, g.Usage.TotalTokens)
		return err
	}
	return postgres.Persist(ctx, func() error {
		if j.options.Keep == nil || g.State != Done {
			return record(j.DB)
		}
		// The budget's row comes last, since the merchant's other generations wait for it.
		return postgres.InTx(ctx, j.DB, func(tx *sqlx.Tx) error { return cmp.Or(j.options.Keep(ctx, tx, g), record(tx)) })
	})
}

// Sweep gives back what dead processes had reserved, and frees their keys.
func Sweep(ctx context.Context, db *sqlx.DB) error {
	var lost []uuid.UUID
	err := db.SelectContext(ctx, &lost, `SELECT id FROM generations WHERE lost_at < now() LIMIT 5000`)
	for _, id := range lost {
		_, sweepErr := db.ExecContext(ctx, `
			WITH lost AS (
				UPDATE generations SET reserved = 0, lost_at = NULL, key = NULL FROM (SELECT reserved FROM generations WHERE id = $1 FOR UPDATE) before
				WHERE id = $1 AND lost_at IS NOT NULL RETURNING merchant_id, day, before.reserved)
			UPDATE token_days t SET reserved = t.reserved - lost.reserved FROM lost WHERE (t.merchant_id, t.day) = (lost.merchant_id, lost.day)`, id)
		err = errors.Join(err, sweepErr)
	}
	return err
}

// Budget is a merchant's tokens for today.
type Budget struct {
	Limit    int64 `json:"limit" db:"token_budget"`
	Spent    int64 `json:"spent" db:"spent"`
	Reserved int64 `json:"reserved" db:"reserved" doc:"What the generations under way may yet spend"`
}

// GetBudget returns a merchant's.
func GetBudget(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID) (b Budget, err error) {
	err = sqlx.GetContext(ctx, db, &b, `
		SELECT token_budget, coalesce(spent, 0) AS spent, coalesce(reserved, 0) AS reserved
		FROM merchants JOIN daily_quotas ON merchant_id = id LEFT JOIN token_days USING (merchant_id, day) WHERE id = $1`, merchantID)
	return b, err
}
