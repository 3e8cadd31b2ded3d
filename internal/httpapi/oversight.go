package httpapi

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/volley/volley/internal/alert"
	"github.com/volley/volley/internal/audit"
	"github.com/volley/volley/internal/merchant"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/pulse"
	"github.com/volley/volley/internal/session"
)

// Me is whose a key is.
type Me struct {
	Operator string             `json:"operator,omitempty"`
	Merchant *merchant.Merchant `json:"merchant,omitempty"`
}

func (s *server) getMe(ctx context.Context, _ *struct{}) (Me, error) {
	me := Me{Operator: caller(ctx).Operator}
	if id := caller(ctx).MerchantID; id != nil {
		m, err := s.Directory.Merchant(ctx, *id)
		me.Merchant = &m
		return me, err
	}
	return me, nil
}

// ConsoleLink logs the caller's key in to the console.
type ConsoleLink struct {
	Path      string    `json:"path" doc:"After the API's address. It works once."`
	ExpiresAt time.Time `json:"expires_at"`
}

func (s *server) createConsoleLink(ctx context.Context, _ *struct{}) (ConsoleLink, error) {
	token, err := session.NewLink(ctx, s.DB, visitOf(ctx).key)
	return ConsoleLink{"/console/enter?token=" + token, time.Now().Add(session.LinkLife).UTC()}, err
}

// ChartSteps is the length of each series.
const ChartSteps = 90

type activityInput struct {
	Range string `query:"range" enum:"15m,3h,24h" default:"15m"`
}

func (s *server) getActivity(ctx context.Context, input *activityInput) (pulse.Chart, error) {
	whose := pulse.Fleet
	if !scope(ctx).All {
		whose = caller(ctx).ID()
	}
	length, _ := time.ParseDuration(input.Range) // huma has checked it
	return pulse.Read(ctx, s.DB, whose, length/ChartSteps, ChartSteps)
}

// Health is how the fleet stands.
type Health struct {
	Nodes  []node.Status  `json:"nodes"`
	Alerts []alert.Notice `json:"alerts" doc:"Those that are firing"`
}

func (s *server) getHealth(ctx context.Context, _ *struct{}) (Health, error) {
	nodes, nodesErr := node.List(ctx, s.DB)
	alerts, err := alert.Firing(ctx, s.DB)
	return Health{append([]node.Status{}, nodes...), append([]alert.Notice{}, alerts...)}, errors.Join(nodesErr, err)
}

func (s *server) listAudit(ctx context.Context, paging *Paging) (Page[audit.Entry], error) {
	return pageOf(*paging, uuid.Max, uuid.Parse, func(e audit.Entry) string { return e.ID.String() },
		func(before uuid.UUID, limit int) ([]audit.Entry, error) {
			return audit.List(ctx, s.DB, scope(ctx), before, limit)
		})
}
