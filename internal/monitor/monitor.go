// Package monitor is each node's watch on itself and on the fleet: it sets the gauges, reports
// to the console, writes the status line, and finds what deserves an alert.
package monitor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/redis/go-redis/v9"

	"github.com/volley/volley/internal/alert"
	"github.com/volley/volley/internal/channel"
	"github.com/volley/volley/internal/node"
	"github.com/volley/volley/internal/pause"
	"github.com/volley/volley/internal/postgres"
	"github.com/volley/volley/internal/pulse"
	"github.com/volley/volley/internal/telemetry"
)

const (
	// Interval is the time between two rounds.
	Interval     = 3 * time.Second
	probeTimeout = 2 * time.Second
	// The fleet's figures cost more, and change more slowly.
	surveyRounds = 3
)

// Server is one that a node depends on.
type Server struct {
	Name string
	Ping func(context.Context) error
	// Redis, if it is one, has its pool measured.
	Redis redis.UniversalClient
}

// Database is the name of PostgreSQL among the servers.
const Database = "postgresql"

// Monitor is one node's. Fill in what the role has, and then call [Monitor.Run].
type Monitor struct {
	DB     *sqlx.DB
	Roster *node.Roster
	Pulse  *pulse.Recorder
	Desk   *alert.Desk
	Logger *slog.Logger

	Queues  []string
	Servers []Server
	Locks   Holds
	// These may be nil.
	Links    func() []channel.Link
	Breakers func() []node.Breaker

	// failures counts each server's probes that have failed in a row, and waits its pool's waits.
	failures, waits map[string]int64
	// sqlErrors has the count at each of the last minute's rounds.
	sqlErrors []int64
	downSince map[string]time.Time
}

// Run watches until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	m.failures, m.waits, m.downSince = map[string]int64{}, map[string]int64{}, map[string]time.Time{}
	m.Servers = append([]Server{{Name: Database, Ping: func(ctx context.Context) error { return m.DB.GetContext(ctx, new(int), `SELECT 1`) }}}, m.Servers...)
	var fleet []alert.Alert
	lastStatus := time.Now()
	for round := 0; ; round++ {
		report := m.inspect(ctx)
		if ctx.Err() != nil {
			break
		}
		m.Roster.SetReport(report)
		withDatabase := report.Servers[Database]
		if withDatabase {
			bounded, cancel := context.WithTimeout(ctx, 2*probeTimeout)
			err := m.Pulse.Flush(bounded, m.DB)
			if round%surveyRounds == 0 && m.Roster.Role() != node.Worker {
				var surveyErr error
				fleet, surveyErr = m.survey(bounded)
				err = errors.Join(err, surveyErr)
			}
			if cancel(); err != nil && ctx.Err() == nil {
				m.Logger.Warn("cannot take the fleet's pulse", "error", err)
			}
		}
		m.Desk.Review(ctx, append(m.ownAlerts(report), fleet...), withDatabase)
		if time.Since(lastStatus) >= time.Minute {
			m.logStatus(report)
			lastStatus = time.Now()
		}
		if pause.For(ctx, Interval) != nil {
			break
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = m.Pulse.Flush(ctx, m.DB) // it would only leave a gap in a chart
}

// inspect probes the servers, and sets the node's gauges.
func (m *Monitor) inspect(ctx context.Context) node.Report {
	role, report := string(m.Roster.Role()), node.Report{Prefix: m.Desk.Namespace, Servers: map[string]bool{}}
	for i, err := range m.probe(ctx) {
		s := m.Servers[i]
		if m.failures[s.Name]++; err == nil {
			m.failures[s.Name] = 0
		}
		report.Servers[s.Name] = err == nil
		telemetry.ServerUp.WithLabelValues(role, s.Name).Set(telemetry.One(err == nil))
		if s.Redis != nil {
			stats := s.Redis.PoolStats()
			m.measurePool(s.Name, int(stats.TotalConns-stats.IdleConns), int(stats.IdleConns), 0, int64(stats.WaitCount))
		}
	}
	stats := m.DB.Stats()
	m.measurePool(Database, stats.InUse, stats.Idle, stats.MaxOpenConnections, stats.WaitCount)

	report.Fallback = m.Roster.Fallback()
	telemetry.LimiterFallback.WithLabelValues(role).Set(telemetry.One(report.Fallback))
	if m.Breakers != nil {
		report.Breakers = m.Breakers()
	}
	for _, b := range report.Breakers {
		telemetry.AIBreaker.WithLabelValues(b.Name, b.Lane).Set(telemetry.One(b.State == node.Open))
	}
	m.sqlErrors = append(m.sqlErrors[max(len(m.sqlErrors)-int(time.Minute/Interval), 0):], postgres.Failures())
	return report
}

// probe does not wait for a driver that ignores its context.
func (m *Monitor) probe(ctx context.Context) []error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	errs := make([]error, len(m.Servers))
	var probes sync.WaitGroup
	for i, s := range m.Servers {
		answer := make(chan error, 1)
		go func() { answer <- s.Ping(ctx) }()
		probes.Go(func() {
			select {
			case errs[i] = <-answer:
			case <-ctx.Done():
				errs[i] = ctx.Err()
			}
		})
	}
	probes.Wait()
	return errs
}

func (m *Monitor) measurePool(server string, busy, idle, limit int, waits int64) {
	role := string(m.Roster.Role())
	for state, count := range map[string]int{"busy": busy, "idle": idle, "limit": limit} {
		if count > 0 || state != "limit" {
			telemetry.Connections.WithLabelValues(role, server, state).Set(float64(count))
		}
	}
	telemetry.PoolWaits.WithLabelValues(role, server).Add(float64(max(waits-m.waits[server], 0)))
	m.waits[server] = waits
}

func (m *Monitor) logStatus(report node.Report) {
	recent, down := m.Pulse.Recent(), 0
	for _, up := range report.Servers {
		down += int(telemetry.One(!up))
	}
	m.Logger.Info("status", "sent", recent[pulse.Answer+"accepted"], "answers", recent.Of(pulse.Answer), "unknown", recent[pulse.Answer+"unknown"],
		"receipts", recent.Of(pulse.Delivered)+recent.Of(pulse.Undelivered), "refusals", recent.Of(pulse.Refusal), "generations", recent.Of(pulse.Generation),
		"limiter_fallback", report.Fallback, "servers_down", down, "connections_busy", m.DB.Stats().InUse)
}
