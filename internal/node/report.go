package node

import (
	"context"
	"encoding/json"
	"os"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
)

// Report is how a node finds what it depends on.
type Report struct {
	Host     string          `json:"host"`
	Prefix   string          `json:"queue_prefix"`
	Servers  map[string]bool `json:"servers" doc:"Whether each answers"`
	Fallback bool            `json:"limiter_fallback" doc:"Its limits hold in local memory"`
	Breakers []Breaker       `json:"breakers,omitempty"`
}

// Breaker is an AI back end's, on one node.
type Breaker struct {
	Name  string `json:"name"`
	Lane  string `json:"lane" enum:"single,bulk"`
	State string `json:"state" enum:"closed,half-open,open"`
}

// Open is the state of a breaker that lets nothing through.
const Open = "open"

// SetReport has the next beat carry a report.
func (r *Roster) SetReport(report Report) {
	report.Host, _ = os.Hostname() // it is only shown
	r.report.Store(&report)
}

// Status is a live node.
type Status struct {
	ID   uuid.UUID `json:"id"`
	Role Role      `json:"role"`
	Report
}

// List returns the live nodes.
func List(ctx context.Context, db sqlx.QueryerContext) (nodes []Status, err error) {
	var data []byte
	err = sqlx.GetContext(ctx, db, &data, `
		SELECT coalesce(jsonb_agg(report || jsonb_build_object('id', id, 'role', role) ORDER BY role, id), '[]') FROM nodes WHERE seen_at > now() - interval '10 seconds'`)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(data, &nodes)
	return nodes, err
}
