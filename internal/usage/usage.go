// Package usage sums up what the channels took, to hold against carriers' invoices. Package
// batch makes the entries, in the very statement that records the messages.
package usage

import (
	"context"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
)

// Row is one merchant's day on one channel.
type Row struct {
	Day          string    `json:"day" db:"day"`
	MerchantID   uuid.UUID `json:"merchant_id" db:"merchant_id"`
	Merchant     string    `json:"merchant" db:"merchant"`
	Channel      string    `json:"channel" db:"channel"`
	Sandbox      bool      `json:"sandbox" db:"sandbox"`
	Parts        int64     `json:"parts" db:"parts" doc:"Those that the carrier took"`
	Cost         float64   `json:"cost" db:"cost" doc:"Of those parts, at the price when each was sent"`
	UnknownParts int64     `json:"unknown_parts" db:"unknown_parts" doc:"Those that it may have taken, and may bill too"`
	Sent         int64     `json:"sent" db:"sent"`
	Delivered    int64     `json:"delivered" db:"delivered"`
	Undelivered  int64     `json:"undelivered" db:"undelivered"`
	Failed       int64     `json:"failed" db:"failed"`
	Dead         int64     `json:"dead" db:"dead"`
	Unknown      int64     `json:"unknown" db:"unknown"`
}

// Query selects usage.
type Query struct {
	// MerchantID is nil for all merchants.
	MerchantID *uuid.UUID
	// From and Until are midnights in the zone whose days count.
	From, Until time.Time
}

const sums = `sum(parts) AS parts, sum(unknown_parts) AS unknown_parts, sum(sent) AS sent, sum(delivered) AS delivered,
	sum(undelivered) AS undelivered, sum(failed) AS failed, sum(dead) AS dead, sum(unknown) AS unknown`

// Read returns rows by day, merchant and channel. One statement reads both tables, so an entry
// that is being rolled up counts once.
func Read(ctx context.Context, db sqlx.QueryerContext, q Query) (rows []Row, err error) {
	whose := `$1::uuid IS NULL`
	if q.MerchantID != nil {
		whose = `merchant_id = $1`
	}
	err = sqlx.SelectContext(ctx, db, &rows, `
		SELECT (quarter AT TIME ZONE $4::text)::date::text AS day, merchant_id, (SELECT name FROM merchants WHERE id = merchant_id) AS merchant,
			channel, sandbox, (sum(parts::numeric * price) / 1e9)::float8 AS cost, `+sums+`
		FROM (TABLE usage_totals UNION ALL TABLE usage_entries) counted
		WHERE `+whose+` AND quarter >= $2 AND quarter < $3
		GROUP BY day, merchant_id, channel, sandbox ORDER BY day, merchant, channel, sandbox`,
		q.MerchantID, q.From, q.Until, q.From.Location().String())
	return rows, err
}

// RollUp moves the entries into the totals.
func RollUp(ctx context.Context, db *sqlx.DB) error {
	const step = 50_000
	for {
		var moved int
		err := db.GetContext(ctx, &moved, `
			WITH moved AS (
				DELETE FROM usage_entries WHERE ctid = ANY(ARRAY(SELECT ctid FROM usage_entries LIMIT $1 FOR UPDATE SKIP LOCKED)) RETURNING *
			), added AS (
				INSERT INTO usage_totals AS t
				SELECT quarter, merchant_id, channel, sandbox, price, `+sums+` FROM moved GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 2, 3, 4, 5
				ON CONFLICT (merchant_id, quarter, channel, sandbox, price) DO UPDATE SET
					parts = t.parts + excluded.parts, unknown_parts = t.unknown_parts + excluded.unknown_parts, sent = t.sent + excluded.sent,
					delivered = t.delivered + excluded.delivered, undelivered = t.undelivered + excluded.undelivered,
					failed = t.failed + excluded.failed, dead = t.dead + excluded.dead, unknown = t.unknown + excluded.unknown)
			SELECT count(*) FROM moved`, step)
		if err != nil || moved < step {
			return err
		}
	}
}
