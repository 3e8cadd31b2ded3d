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
    VOLLEY_OPS_LISTEN: ":9090" # within Compose's own network
    OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-}
  depends_on:
    migrate:
      condition: service_completed_successfully

x-redis: &redis
  image: redis:7-alpine
  restart: unless-stopped
  command: [redis-server, --requirepass, "${VOLLEY_PASSWORD:-}", --appendonly, "yes"]

services:
  api:
    <<: *role
    command: [api]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8080/readyz"]
      interval: 5s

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
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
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

  redis1:
    <<: *redis
    volumes: ["redis:/data"] # the quotas' counts
  redis2: *redis
  redis3: *redis

volumes:
  postgres:
  rabbitmq:
  redis:
