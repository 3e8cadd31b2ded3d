// Package quota reads merchants' daily quotas. They are spent by the SQL function
// spend_daily_quota, in the very statement that commits Volley to sending.
package quota

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
)

// Status is a merchant's day so far, in parts.
type Status struct {
	Day           string    `json:"day" db:"day" doc:"In the merchant's time zone"`
	Limit         int64     `json:"limit" db:"urgent_limit"`
	BulkLimit     int64     `json:"-" db:"bulk_limit"`
	Used          int64     `json:"used" db:"used"`
	Remaining     int64     `json:"remaining" db:"remaining" doc:"For login codes"`
	BulkRemaining int64     `json:"bulk_remaining" db:"bulk_remaining" doc:"For everything else, which leaves them 5% of the limit"`
	ResetsAt      time.Time `json:"resets_at" db:"resets_at"`
	Sandbox       bool      `json:"sandbox" db:"sandbox" doc:"The sandbox is counted apart"`
}

// Get returns a merchant's status, on the sandbox or off it.
func Get(ctx context.Context, db sqlx.QueryerContext, merchantID uuid.UUID, sandbox bool) (status Status, err error) {
	err = sqlx.GetContext(ctx, db, &status, `
		SELECT day::text, urgent_limit, bulk_limit, used, greatest(urgent_limit - used, 0) AS remaining,
			greatest(bulk_limit - used, 0) AS bulk_remaining, resets_at, $2::boolean AS sandbox
		FROM daily_quotas q, LATERAL (
			SELECT coalesce(max(parts), 0) AS used FROM daily_usage WHERE merchant_id = $1 AND sandbox = $2 AND day = q.day) today
		WHERE merchant_id = $1`, merchantID, sandbox)
	return status, err
}

// Left returns what one lane may still send.
func (s Status) Left(urgent bool) int64 {
	if urgent {
		return s.Remaining
	}
	return s.BulkRemaining
}

// Allowed returns what one lane may send in a whole day.
func (s Status) Allowed(urgent bool) int64 {
	if urgent {
		return s.Limit
	}
	return s.BulkLimit
}

// Warning is a merchant that has used 80% of today's real quota.
type Warning struct {
	Merchant    string
	Used, Limit int64
}

// NearlySpent returns some of them.
func NearlySpent(ctx context.Context, db sqlx.QueryerContext) (warnings []Warning, err error) {
	err = sqlx.SelectContext(ctx, db, &warnings, `
		SELECT name AS merchant, parts AS used, urgent_limit AS "limit"
		FROM daily_quotas JOIN daily_usage USING (merchant_id, day) JOIN merchants ON id = merchant_id WHERE NOT sandbox AND parts > 0 AND 5 * parts >= 4 * urgent_limit ORDER BY name LIMIT 200`)
	return warnings, err
}
