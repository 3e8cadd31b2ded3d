// Package telemetry holds a process's metrics, and sets up its traces and its log.
package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// The metrics. Each label's values are fixed, or named by an operator: none is a merchant or a number.
var (
	Requests = histogram("http_request_seconds", "Calls to the API.", 0.001, "route", "status")

	LimiterPasses   = counter("limiter_passes_total", "Calls and messages that the rules let through.")
	LimiterRefusals = counter("limiter_refusals_total", "Calls refused, messages skipped, and times that a batch had to wait.", "rule")
	LimiterErrors   = counter("limiter_errors_total", "Trips to Redis that failed.")
	LimiterSeconds  = histogram("limiter_seconds", "Decisions of the limiter.", 0.0001)
	LimiterFallback = gauge("limiter_fallback", "1 while limits hold in local memory.", "role")

	Connections = gauge("pool_connections", "Connections to a server, by state: busy, idle, and the limit.", "role", "server", "state")
	PoolWaits   = counter("pool_waits_total", "Calls that had to wait for a connection.", "role", "server")
	ServerUp    = gauge("server_up", "1 while a server answers this node.", "role", "server")
	SQLErrors   = counter("database_errors_total", "Statements and connections that failed, apart from refusals by a constraint.")

	LockWaits = histogram("lock_wait_seconds", "Attempts to lock, by outcome: free, contended, held, no_quorum or cancelled.", 0.0005, "use", "outcome")
	LockHolds = histogram("lock_hold_seconds", "Holds of a lock, by outcome: released or lost.", 0.0005, "use", "outcome")

	OutboxLag   = gauge("outbox_lag_seconds", "How long the oldest job has waited that nothing holds back.", "queue")
	QueueDepth  = gauge("queue_depth", "Jobs by state: waiting in the outbox, published to the broker, or running.", "queue", "state")
	Jobs        = counter("jobs_total", "Runs of jobs, by outcome: done, snoozed, retried or dead.", "kind", "outcome")
	DeadLetters = gauge("dead_letters", "Letters in the dead-letter queue, counted up to 100,000.")
	Backlog     = gauge("backlog_messages", "Pending messages of the batches that are moving.")

	Sends       = counter("sends_total", "Carriers' answers.", "channel", "outcome")
	SendSeconds = histogram("send_seconds", "From handing a group over until its last answer.", 0.001, "channel")
	Retries     = counter("message_retries_total", "Messages that failed and will be tried again.", "channel")
	Receipts    = counter("receipts_total", "Receipts as they come in.", "channel", "delivery")
	ChannelUp   = gauge("channel_up", "1 while a worker's link is ready, and 0 while it is held or down.", "channel")

	AICalls     = counter("ai_calls_total", "Back ends' turns, by result.", "backend", "lane", "result")
	AISeconds   = histogram("ai_seconds", "Calls to a back end.", 0.01, "backend", "lane")
	AITokens    = counter("ai_tokens_total", "Tokens that vendors have counted.", "backend")
	AICost      = counter("ai_cost_total", "What they cost.", "backend")
	AIBreaker   = gauge("ai_breaker_open", "1 while a back end's breaker is open.", "backend", "lane")
	Generations = counter("generations_total", "Generations by their source, or failed.", "lane", "source")
)

// Names lists them all.
var Names []string

func named(name, help string) prometheus.Opts {
	Names = append(Names, "volley_"+name)
	return prometheus.Opts{Name: "volley_" + name, Help: help}
}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	vec := promauto.NewCounterVec(prometheus.CounterOpts(named(name, help)), labels)
	if labels == nil {
		vec.WithLabelValues() // so that its first rise shows
	}
	return vec
}

func gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return promauto.NewGaugeVec(prometheus.GaugeOpts(named(name, help)), labels)
}

func histogram(name, help string, least float64, labels ...string) *prometheus.HistogramVec {
	return promauto.NewHistogramVec(prometheus.HistogramOpts{Name: named(name, help).Name, Help: help, Buckets: prometheus.ExponentialBuckets(least, 3, 11)}, labels)
}

// One is a truth as a gauge has it.
func One(truth bool) float64 {
	if truth {
		return 1
	}
	return 0
}
