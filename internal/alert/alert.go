// Package alert tells operators what is wrong, once for the whole fleet, and when it is right again.
//
// PostgreSQL and Redis each keep nodes from repeating one another, and either will do, so
// that an alert about the one gets out through the other. Without both, each node speaks for itself.
package alert

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/redis/go-redis/v9"
)

const (
	storeTimeout = time.Second
	// spacing keeps the fleet under DingTalk's 20 messages a minute.
	spacing     = 4 * time.Second
	mostPending = 1000
)

// Alert is something that is wrong.
type Alert struct {
	Name    string `json:"name" db:"name"`
	Subject string `json:"subject,omitempty" db:"subject" doc:"Which channel, back end, server or merchant"`
	Summary string `json:"summary" db:"summary"`
	// Quiet, if set, is its own cool-down.
	Quiet time.Duration `json:"-" db:"-"`
}

func (a Alert) key() string { return a.Name + " " + a.Subject }

// Notice is an alert's start or end.
type Notice struct {
	Alert
	State string    `json:"state" db:"state" enum:"firing,resolved"`
	Since time.Time `json:"since" db:"since"`
}

// Desk is one node's. It is not safe for concurrent use.
type Desk struct {
	DB        *sqlx.DB
	Redis     redis.UniversalClient
	Namespace string
	Targets   []*Target
	// Cooldown is the least time between two notices of one alert, and Recovery how long it has to be gone.
	Cooldown, Recovery time.Duration
	Logger             *slog.Logger

	// told has this node's own notices, for when no store answers.
	told map[string]time.Time
	// unrecorded are those that went out without PostgreSQL, and whose recovery it has yet to watch for.
	unrecorded map[string]Alert
}

// Review takes what this node finds wrong just now, and sends the notices that are due. Call it every few seconds.
func (d *Desk) Review(ctx context.Context, found []Alert, withDatabase bool) {
	if d.told == nil {
		d.told, d.unrecorded = map[string]time.Time{}, map[string]Alert{}
	}
	for key, a := range d.unrecorded {
		if withDatabase && d.record(ctx, a, true) != nil {
			delete(d.unrecorded, key)
		}
	}
	for _, a := range found {
		d.raise(ctx, a, withDatabase)
	}
	// A node that was cut off has not seen what the others have.
	if withDatabase {
		d.resolve(ctx)
	}
	d.deliver(ctx)
}

func (d *Desk) quiet(a Alert) time.Duration { return cmp.Or(a.Quiet, d.Cooldown) }

func (d *Desk) raise(ctx context.Context, a Alert, withDatabase bool) {
	var due *Notice
	if withDatabase {
		if due = d.record(ctx, a, false); due != nil && due.State == "" {
			return
		}
	}
	if time.Since(d.told[a.key()]) < d.quiet(a) || !d.claim(ctx, a.key(), d.quiet(a)) {
		return
	}
	if d.told[a.key()] = time.Now(); due == nil {
		due, d.unrecorded[a.key()] = &Notice{a, "firing", time.Now().UTC()}, a
	}
	d.Logger.Error("alert", "alert", a.Name, "subject", a.Subject, "summary", a.Summary)
	d.queue(*due)
}

// record notes that an alert holds. Its notice has a state only for the node whose turn it is, and is nil when PostgreSQL fails.
func (d *Desk) record(ctx context.Context, a Alert, told bool) *Notice {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	const due = `($5 OR a.notified_at < now() - make_interval(secs => $4))`
	n := Notice{Alert: a}
	err := d.DB.QueryRowContext(ctx, `
		INSERT INTO alerts AS a VALUES ($1, $2, $3, now(), now(), now(), true)
		ON CONFLICT (name, subject) DO UPDATE SET summary = $3, seen_at = now(), since = CASE WHEN a.seen_at IS NULL THEN now() ELSE a.since END,
			notified_at = CASE WHEN `+due+` THEN now() ELSE a.notified_at END, announced = a.announced OR `+due+`
		RETURNING since, CASE WHEN notified_at = now() THEN 'firing' ELSE '' END`, a.Name, a.Subject, a.Summary, d.quiet(a).Seconds(), told).Scan(&n.Since, &n.State)
	if err != nil {
		return nil
	}
	return &n
}

// claim reports whether no other node has taken a name lately. Without Redis, none has.
func (d *Desk) claim(ctx context.Context, name string, length time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	// A little shorter, so that it has ended when PostgreSQL's has.
	err := d.Redis.SetArgs(ctx, "volley:"+d.Namespace+":alert:"+name, 1, redis.SetArgs{Mode: "NX", TTL: length * 19 / 20}).Err()
	return !errors.Is(err, redis.Nil)
}

func (d *Desk) resolve(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	var resolved []Notice
	// The monitor reports a database that fails.
	_ = d.DB.SelectContext(ctx, &resolved, `
		WITH ended AS (
			UPDATE alerts a SET seen_at = NULL, announced = false
			FROM (SELECT name, subject, announced FROM alerts WHERE seen_at < now() - make_interval(secs => $1) FOR UPDATE SKIP LOCKED) before
			WHERE (a.name, a.subject) = (before.name, before.subject) RETURNING a.name, a.subject, summary, since, before.announced)
		SELECT name, subject, summary, since, 'resolved' AS state FROM ended WHERE announced`, d.Recovery.Seconds())
	for _, n := range resolved {
		d.Logger.Info("alert resolved", "alert", n.Name, "subject", n.Subject)
		d.queue(n)
	}
}

func (d *Desk) queue(n Notice) {
	for _, t := range d.Targets {
		t.pending = append(t.pending[max(len(t.pending)-mostPending, 0):], n)
	}
}

// deliver leaves what a target does not take for the next review.
func (d *Desk) deliver(ctx context.Context) {
	for _, t := range d.Targets {
		if len(t.pending) == 0 || t.dingTalk && !d.claim(ctx, "to "+t.address.Host, spacing) {
			continue
		}
		if err := t.send(ctx); err != nil {
			d.Logger.Warn("cannot deliver alerts; will try again", "host", t.address.Host, "error", err)
		} else {
			t.pending = nil
		}
	}
}

// Firing returns the alerts that hold.
func Firing(ctx context.Context, db sqlx.QueryerContext) (notices []Notice, err error) {
	err = sqlx.SelectContext(ctx, db, &notices, `SELECT name, subject, summary, since, 'firing' AS state FROM alerts WHERE seen_at IS NOT NULL ORDER BY since DESC LIMIT 100`)
	return notices, err
}
