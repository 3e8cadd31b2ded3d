# Volley and its servers on one host. docs/operations.md has the steps.
# Set VOLLEY_PASSWORD (letters and digits) and VOLLEY_CHANNELS in .env first:
# PostgreSQL does not start without the one, nor the worker without the other.

x-role: &role
  build: .
  restart: unless-stopped
  stop_grace_period: 35s
  environment:
    VOLLEY_DATABASE_URL: postgres://volley:${VOLLEY_PASSWORD:-}@postgres/volley?sslmode=disable
    VOLLEY_AMQP_URL: amqp://volley:${VOLLEY_PASSWORD:-}@rabbitmq/
    VOLLEY_REDIS_URL: redis://:${VOLLEY_PASSWORD:-}@redis1:6379
    VOLLEY_LOCK_REDIS_URLS: >-
      redis://:${VOLLEY_PASSWORD:-}@redis1:6379
      redis://:${VOLLEY_PASSWORD:-}@redis2:6379
      redis://:${VOLLEY_PASSWORD:-}@redis3:6379
    VOLLEY_CHANNELS: ${VOLLEY_CHANNELS:-}
    VOLLEY_AI_BACKENDS: ${VOLLEY_AI_BACKENDS:-}
    VOLLEY_PUBLIC_URL: ${VOLLEY_PUBLIC_URL:-}
    VOLLEY_ALERT_URLS: ${VOLLEY_ALERT_URLS:-}
    # Only Compose's own network reaches the roles.
    VOLLEY_OPS_LISTEN: ":9090"
    VOLLEY_TRUSTED_PROXIES: 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16
    OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
  healthcheck:
    test: [CMD, wget, -qO-, "http://127.0.0.1:9090/readyz"]
    interval: 5s
  depends_on:
    migrate:
      condition: service_completed_successfully

x-redis: &redis
  image: redis:7-alpine
  restart: unless-stopped
  command: [redis-server, --requirepass, "${VOLLEY_PASSWORD:-}", --appendonly, "yes"]
  environment:
    REDISCLI_AUTH: ${VOLLEY_PASSWORD:-}
  healthcheck:
    test: [CMD-SHELL, redis-cli ping | grep PONG]
    interval: 2s
    retries: 30

services:
  # Spreads the calls over however many API nodes there are.
  proxy:
    image: caddy:2-alpine
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./deploy/Caddyfile:/etc/caddy/Caddyfile:ro"]
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8080/readyz"]
      interval: 5s
    depends_on:
      api:
        condition: service_healthy

  api:
    <<: *role
    command: [api]

  scheduler:
    <<: *role
    command: [scheduler]

  worker:
    <<: *role
    command: [worker]

  migrate:
    <<: *role
    command: [volley, migrate]
    restart: "no"
    healthcheck:
      disable: true
    depends_on:
      postgres: &healthy
        condition: service_healthy
      rabbitmq: *healthy
      redis1: *healthy
      redis2: *healthy
      redis3: *healthy

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    command: [postgres, -c, max_connections=300, -c, shared_buffers=512MB, -c, max_wal_size=4GB]
    shm_size: 256mb
    environment:
      POSTGRES_USER: volley
      POSTGRES_PASSWORD: ${VOLLEY_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, volley]
      interval: 2s
      retries: 30

  rabbitmq:
    image: rabbitmq:4-alpine
    restart: unless-stopped
    hostname: rabbitmq # its data belongs to the node's name
    environment:
      RABBITMQ_DEFAULT_USER: volley
      RABBITMQ_DEFAULT_PASS: ${VOLLEY_PASSWORD:-}
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      # RabbitMQ's own tools, run as root before the node is up, would take its cookie file.
      test: [CMD, nc, -z, 127.0.0.1, "5672"]
      interval: 5s
      retries: 30

  redis1:
    <<: *redis
    volumes: ["redis:/data"] # the quotas' counts
  redis2: *redis
  redis3: *redis

volumes:
  postgres:
  rabbitmq:
  redis:
