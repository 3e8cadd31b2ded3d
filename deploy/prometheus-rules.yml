# Alert rules for Prometheus. docs/monitoring.md has the metrics.
groups:
  - name: volley
    rules:
      - alert: VolleySilent
        expr: absent(volley_server_up)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "No Volley node reports its metrics"}
      - alert: VolleyServerDown
        expr: min by (server) (volley_server_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "A node cannot reach {{ $labels.server }}"}
      - alert: VolleyTransactionsFailing
        expr: sum(increase(volley_database_errors_total[1m])) >= 10
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Database statements are failing"}
      - alert: VolleyRedisFallback
        expr: max(volley_limiter_fallback) == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Limits hold in local memory"}
      - alert: VolleyRefusalSurge
        expr: sum(increase(volley_limiter_refusals_total[1m])) >= 100 and sum(rate(volley_limiter_refusals_total[1m])) >= 3 * sum(rate(volley_limiter_refusals_total[1h]))
        labels: {severity: warning}
        annotations: {summary: "Refusals are at three times their usual rate"}
      - alert: VolleyOutboxLag
        expr: max by (queue) (volley_outbox_lag_seconds) > 60
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Jobs of {{ $labels.queue }} wait for a scheduler or a worker"}
      - alert: VolleyDeadLettersGrowing
        expr: max(delta(volley_dead_letters[5m])) >= 10
        labels: {severity: warning}
        annotations: {summary: "Dead letters are growing; see volley dlq list"}
      - alert: VolleyChannelDown
        expr: min by (channel) (volley_channel_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The channel {{ $labels.channel }} is held or down"}
      - alert: VolleyUnknownRising
        expr: sum by (channel) (rate(volley_sends_total{outcome="unknown"}[5m])) / sum by (channel) (rate(volley_sends_total[5m])) >= 0.01
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The channel {{ $labels.channel }} leaves messages unanswered"}
      - alert: VolleyDeliveryFalling
        expr: sum by (channel) (rate(volley_receipts_total{delivery="undelivered"}[15m])) / sum by (channel) (rate(volley_receipts_total[15m])) > 0.3
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Under 70% of the messages of {{ $labels.channel }} arrive"}
      - alert: VolleyBreakerOpen
        expr: max by (backend) (max_over_time(volley_ai_breaker_open[1m])) == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The breaker of {{ $labels.backend }} is open"}
      - alert: VolleyAIDegraded
        expr: sum(rate(volley_generations_total{source!="primary"}[5m])) / sum(rate(volley_generations_total[5m])) >= 0.2
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A fifth of the generations fall back or fail"}
      - alert: VolleyLockLost
        expr: sum by (use) (increase(volley_lock_hold_seconds_count{outcome="lost"}[5m])) > 0
        labels: {severity: warning}
        annotations: {summary: "A lock for {{ $labels.use }} was lost while it was held"}
