// Package channel records what the workers can send through, and what operators have set on it.
package channel

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/volley/volley/internal/fault"
	"github.com/volley/volley/internal/live"
	"github.com/volley/volley/sms"
)

// Record notes that a worker has started with channels, in their failover order.
func Record(ctx context.Context, tx *sqlx.Tx, channels []sms.Channel) error {
	if _, err := live.Bump(ctx, tx, live.Channels); err != nil { // which also makes workers that start together take turns
		return err
	}
	for position, c := range channels {
		info, err := json.Marshal(c.Info())
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `
			INSERT INTO channels (name, info, position) VALUES ($1, $2, $3)
			ON CONFLICT (name) DO UPDATE SET info = $2, position = $3, started_at = now()`, c.Info().Name, string(info), position)
		if err != nil {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, `DELETE FROM channel_links WHERE seen_at < now() - interval '1 hour'`)
	return err
}

// Setting is what an operator has set on a channel. It outlasts restarts.
type Setting struct {
	Name   string   `db:"name"`
	Paused bool     `db:"paused"`
	Rate   *float64 `db:"rate"`
}

// Settings are all of them, by name.
type Settings map[string]Setting

// LoadSettings is a live.Loader.
func LoadSettings(ctx context.Context, db *sqlx.DB, _ *Settings, _ int64) (*Settings, error) {
	var all []Setting
	err := db.SelectContext(ctx, &all, `SELECT name, paused, rate FROM channels`)
	settings := Settings{}
	for _, setting := range all {
		settings[setting.Name] = setting
	}
	return &settings, err
}

// RateOf returns the rate in force.
func (s Setting) RateOf(info *sms.Info) float64 {
	if s.Rate != nil {
		return *s.Rate
	}
	return info.Rate
}

// SetPaused pauses or resumes a channel.
func SetPaused(ctx context.Context, tx *sqlx.Tx, name string, paused bool) (Status, error) {
	return set(ctx, tx, name, `paused = $2`, paused)
}

// SetRate gives a channel another rate, or with nil that of its URL again.
func SetRate(ctx context.Context, tx *sqlx.Tx, name string, rate *float64) (Status, error) {
	return set(ctx, tx, name, `rate = $2`, rate)
}

func set[T bool | *float64](ctx context.Context, tx *sqlx.Tx, name, assignment string, value T) (Status, error) {
	if _, err := live.Bump(ctx, tx, live.Channels); err != nil {
		return Status{}, err
	} else if _, err := tx.ExecContext(ctx, `UPDATE channels SET `+assignment+` WHERE name = $1`, name, value); err != nil {
		return Status{}, err
	}
	all, err := List(ctx, tx)
	if i := slices.IndexFunc(all, func(s Status) bool { return s.Name == name }); i >= 0 {
		return all[i], nil
	} else if err == nil {
		err = fault.Missing("channel")
	}
	return Status{}, err
}

// The states of a worker's link to a channel.
const (
	Ready = "ready"
	Held  = "held"
	Down  = "down"
)

// Link is how a worker finds a channel.
type Link struct{ Channel, State, Detail string }

// Report stores a worker's links. Each stands for 10 seconds.
func Report(ctx context.Context, db sqlx.ExecerContext, worker uuid.UUID, links []Link) error {
	var channels, states, details pq.StringArray
	for _, link := range links {
		channels, states, details = append(channels, link.Channel), append(states, link.State), append(details, link.Detail)
	}
	_, err := db.ExecContext(ctx, `
		WITH gone AS (DELETE FROM channel_links WHERE worker = $1 AND $2::text[] IS NULL)
		INSERT INTO channel_links SELECT unnest($2::text[]), $1, unnest($3::text[]), unnest($4::text[]), now()
		ON CONFLICT (channel, worker) DO UPDATE SET state = excluded.state, detail = excluded.detail, seen_at = now()`, worker, channels, states, details)
	return err
}

// Status is a channel as an operator sees it.
type Status struct {
	Name       string         `json:"name"`
	State      string         `json:"state" enum:"paused,ready,held,down" doc:"held: its breaker is open. down: no worker has a link."`
	Detail     string         `json:"detail,omitempty" doc:"Why a worker holds it"`
	Workers    map[string]int `json:"workers" doc:"How many find it ready, held and down"`
	Rate       float64        `json:"rate" doc:"Parts a second; 0 is unlimited"`
	URLRate    float64        `json:"url_rate" doc:"The rate without an operator's"`
	Window     int            `json:"window"`
	Price      float64        `json:"price"`
	From       string         `json:"from,omitempty"`
	Sandbox    bool           `json:"sandbox"`
	FreeText   bool           `json:"free_text"`
	Prefixes   []string       `json:"prefixes,omitempty"`
	Categories []string       `json:"categories,omitempty"`
	Merchants  []string       `json:"merchants,omitempty"`
	Weight     int            `json:"weight,omitempty"`
}

type row struct {
	Setting
	InfoJSON []byte         `db:"info"`
	States   pq.StringArray `db:"states"`
	Detail   string         `db:"detail"`

	info sms.Info
}

// current returns the channels of the worker that started last, and then those that other live workers have.
func current(ctx context.Context, db sqlx.QueryerContext) (rows []row, err error) {
	err = sqlx.SelectContext(ctx, db, &rows, `
		SELECT name, paused, rate, info, states, coalesce(detail, '') AS detail FROM channels, LATERAL (
			SELECT array_agg(state) AS states, max(detail) AS detail FROM channel_links WHERE channel = name AND seen_at > now() - interval '10 seconds') links
		WHERE states IS NOT NULL OR started_at = (SELECT max(started_at) FROM channels) ORDER BY started_at DESC, position`)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = json.Unmarshal(rows[i].InfoJSON, &rows[i].info)
	}
	return rows, err
}

// List returns the current channels, in their failover order.
func List(ctx context.Context, db sqlx.QueryerContext) ([]Status, error) {
	rows, err := current(ctx, db)
	all := make([]Status, len(rows))
	for i, r := range rows {
		all[i] = Status{
			Name: r.Name, State: Down, Detail: r.Detail, Workers: map[string]int{}, Rate: r.RateOf(&r.info), URLRate: r.info.Rate,
			Window: r.info.Window, Price: r.info.Price, From: r.info.From, Sandbox: r.info.Sandbox, FreeText: !r.info.TemplatesOnly,
			Prefixes: r.info.Prefixes, Categories: r.info.Categories, Merchants: r.info.Merchants, Weight: r.info.Weight,
		}
		for _, state := range r.States {
			if all[i].Workers[state]++; all[i].State != Ready && state != Down {
				all[i].State = state
			}
		}
		if r.Paused {
			all[i].State = "paused"
		}
	}
	return all, err
}

// Current returns what a new batch can be sent through, at the rates in force: the sandbox or the
// real channels, as the worker that started last has it. It is empty until one has started.
func Current(ctx context.Context, db sqlx.QueryerContext) (infos []sms.Info, err error) {
	rows, err := current(ctx, db)
	for _, r := range rows {
		if r.info.Rate = r.RateOf(&r.info); r.info.Sandbox == rows[0].info.Sandbox {
			infos = append(infos, r.info)
		}
	}
	return infos, err
}

// OnSandbox reports whether the current channels are known to reach nobody.
func OnSandbox(ctx context.Context, db sqlx.QueryerContext) (bool, error) {
	channels, err := Current(ctx, db)
	return len(channels) > 0 && channels[0].Sandbox, err
}
