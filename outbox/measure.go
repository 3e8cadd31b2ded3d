package outbox

import (
	"context"
	"time"
)

// Load is what one queue holds.
type Load struct {
	// Waiting have yet to be published, Published are in the broker, and Running are claimed.
	Waiting, Published, Running int
	// Lag is how long the oldest has waited that neither its time nor its share holds back.
	Lag time.Duration
}

// Measure returns the load of each queue that has any.
func Measure(ctx context.Context, db DB) (map[string]Load, error) {
	rows, err := db.QueryContext(ctx, `
		SELECT queue, sum(waiting), sum(published), sum(running),
			coalesce(extract(epoch FROM now() - min(least(published_at, CASE WHEN share = '' OR published + running = 0 THEN due_at END))), 0)
		FROM (
			SELECT queue, share, count(*) FILTER (WHERE state = 'waiting') AS waiting, count(*) FILTER (WHERE state = 'published') AS published,
				count(*) FILTER (WHERE state = 'running') AS running,
				min(due_at) FILTER (WHERE state = 'published') AS published_at, min(due_at) FILTER (WHERE state = 'waiting') AS due_at
			FROM volley_outbox GROUP BY queue, share) shares
		GROUP BY queue`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	loads := map[string]Load{}
	for rows.Next() {
		var queue string
		var load Load
		var lag float64
		if err := rows.Scan(&queue, &load.Waiting, &load.Published, &load.Running, &lag); err != nil {
			return nil, err
		}
		load.Lag = max(time.Duration(lag*float64(time.Second)), 0)
		loads[queue] = load
	}
	return loads, rows.Err()
}
