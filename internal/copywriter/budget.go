package copywriter

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/volley/volley/internal/batch"

	"github.com/volley/volley/internal/quota"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"

	"github.com/volley/volley/internal/idempotency"
	"github.com/volley/volley/internal/postgres"
)

// usualRequest is, beside the prompt and the brief, enough for a request with the default max_tokens.
const usualRequest = 2000

// open checks a merchant's SMS quota, stores some of its generations as running, and reserves what their first requests can cost.
func (w *Writer) open(ctx context.Context, merchantID uuid.UUID, group []*job) []error {
	today, err := w.smsQuota(ctx, merchantID)
	if err == nil && today.BulkRemaining == 0 {
		err = Wait{WaitQuota, today.ResetsAt}
	} else if err == nil {
		err = w.insert(ctx, today, group)
	}
	errs := slices.Repeat([]error{err}, len(group))
	if pq.As(err, pqerror.UniqueViolation, overBudget) == nil {
		return errs
	}
	// The budget may cover some, and a key that is taken is only one's.
	var refused *job
	for i, j := range group {
		if refused != nil && j.unspent >= refused.unspent && j.options.Once.Key == "" {
			errs[i] = errs[slices.Index(group, refused)]
			continue
		} else if len(group) > 1 {
			err = w.insert(ctx, today, group[i:i+1])
		}
		if errs[i] = j.refusalOf(ctx, err, j.unspent); pq.As(err, pqerror.UniqueViolation) != nil {
			errs[i] = idempotency.ErrRacing
		} else if pq.As(err, overBudget) != nil {
			refused = j
		}
	}
	return errs
}

// overBudget is raised by reserve_tokens.
const overBudget = "VQ002"

func (w *Writer) insert(ctx context.Context, today quota.Status, group []*job) error {
	var ids, keys, briefs, industries pq.StringArray
	var fingerprints pq.ByteaArray
	var phones, reserved pq.Int64Array
	now := time.Now().UTC().Truncate(time.Microsecond)
	for _, j := range group {
		j.resetsAt, j.generation.CreatedAt = today.ResetsAt, now
		ids, keys, fingerprints = append(ids, j.generation.ID.String()), append(keys, j.options.Once.Key), append(fingerprints, j.options.Once.Fingerprint)
		phones, briefs, industries, reserved = append(phones, int64(j.Phone)), append(briefs, j.Brief), append(industries, j.Industry), append(reserved, j.unspent)
	}
	_, err := w.DB.ExecContext(ctx, `
		WITH opened AS (
			INSERT INTO generations (merchant_id, day, created_at, lost_at, id, key, fingerprint, phone, brief, industry, reserved)
			SELECT $1, $2, $3, now() + make_interval(secs => $4), id, nullif(key, ''), fingerprint, nullif(phone, 0), brief, industry, reserved
			FROM unnest($5::uuid[], $6::text[], $7::bytea[], $8::bigint[], $9::text[], $10::text[], $11::bigint[]) AS g (id, key, fingerprint, phone, brief, industry, reserved)
			RETURNING reserved)
		SELECT reserve_tokens($1, $2, sum(reserved)::bigint) FROM opened`,
		group[0].MerchantID, today.Day, now, (w.Lane.whole + 30*time.Second).Seconds(), ids, keys, fingerprints, phones, briefs, industries, reserved)
	return err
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
	if pq.As(err, overBudget) == nil {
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
	closed AS (
		UPDATE generations SET outcome = $2, reserved = 0, lost_at = NULL, key = CASE WHEN $3 THEN key END
		FROM (SELECT reserved FROM generations WHERE id = $1 FOR UPDATE) before
		WHERE id = $1 AND outcome IS NULL RETURNING merchant_id, day, before.reserved)
	INSERT INTO token_entries SELECT merchant_id, day, reserved, $4, $2::jsonb->'steps' FROM closed`

// close records the generation even when its caller has gone, and waits out a short outage: the tokens are spent.
func (j *job) close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	g := j.generation
	outcome, err := json.Marshal(g.Outcome)
	if err != nil {
		return err
	}
	statement, args := `WITH `+closeGeneration, []any{g.ID, string(outcome), g.State == Done, g.Usage.TotalTokens}
	if keep := j.options.Keep; keep.SQL != "" && g.State == Done {
		statement, args = `WITH kept AS (`+keep.SQL+`), `+closeGeneration, append(args, keep.Args...)
	}
	return postgres.Persist(ctx, func() error {
		_, err := j.DB.ExecContext(ctx, statement, args...)
		return err
	})
}

// Sweep gives back what dead processes had reserved, and frees their keys.
func Sweep(ctx context.Context, db *sqlx.DB) error {
	_, err := db.ExecContext(ctx, `
		WITH lost AS (
			UPDATE generations g SET reserved = 0, lost_at = NULL, key = NULL
			FROM (SELECT id, reserved FROM generations WHERE lost_at < now() LIMIT 5000 FOR UPDATE SKIP LOCKED) before
			WHERE g.id = before.id RETURNING merchant_id, day, before.reserved)
		INSERT INTO token_entries SELECT merchant_id, day, reserved, 0, '[]' FROM lost`)
	return errors.Join(err, settle(ctx, db, batch.Everything))
}

func settle(ctx context.Context, db *sqlx.DB, scope batch.Scope) error {
	_, err := db.ExecContext(ctx, `
		SELECT settle_tokens(merchant_id) FROM (SELECT DISTINCT merchant_id FROM token_entries WHERE `+scope.Narrowing()+` ORDER BY 1) unsettled`, scope.MerchantID)
	return err
}

// Budget is a merchant's tokens for today.
type Budget struct {
	Limit    int64 `json:"limit" db:"token_budget"`
	Spent    int64 `json:"spent" db:"spent"`
	Reserved int64 `json:"reserved" db:"reserved" doc:"What the generations under way may yet spend"`
}

// GetBudget returns a merchant's.
func GetBudget(ctx context.Context, db *sqlx.DB, merchantID uuid.UUID) (b Budget, err error) {
	if err := settle(ctx, db, batch.Scope{MerchantID: merchantID}); err != nil {
		return b, err
	}
	err = sqlx.GetContext(ctx, db, &b, `
		SELECT token_budget, coalesce(spent, 0) AS spent, coalesce(reserved, 0) AS reserved
		FROM merchants JOIN daily_quotas ON merchant_id = id LEFT JOIN token_days USING (merchant_id, day) WHERE id = $1`, merchantID)
	return b, err
}
