-- +goose Up

CREATE TABLE merchants (
    id          uuid PRIMARY KEY,
    name        text NOT NULL UNIQUE,
    region      text NOT NULL,
    timezone    text NOT NULL,
    daily_quota bigint NOT NULL CHECK (daily_quota >= 0),
    token_budget bigint NOT NULL,
    signature   text NOT NULL,
    sender      text NOT NULL,
    hours       text NOT NULL,
    notice      text NOT NULL,
    test_phones text[] NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    -- Of the last change: see live_topics.
    version     bigint NOT NULL
);

CREATE INDEX merchants_changes ON merchants (version);

CREATE TABLE operators (
    id         uuid PRIMARY KEY,
    name       text NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE api_keys (
    id          uuid PRIMARY KEY,
    -- SHA-256 of the secret, which is random enough to need no salt or stretching.
    hash        bytea NOT NULL UNIQUE,
    hint        text NOT NULL,
    merchant_id uuid REFERENCES merchants,
    operator_id uuid REFERENCES operators,
    created_at  timestamptz NOT NULL DEFAULT now(),
    revoked_at  timestamptz,
    version     bigint NOT NULL,
    CHECK (num_nonnulls(merchant_id, operator_id) = 1)
);

CREATE INDEX api_keys_changes ON api_keys (version);
CREATE INDEX api_keys_merchant ON api_keys (merchant_id, id);

CREATE TABLE idempotency_keys (
    caller      uuid NOT NULL,
    route       text COLLATE "C" NOT NULL,
    key         text COLLATE "C" NOT NULL,
    fingerprint bytea NOT NULL,
    -- Not jsonb, which refuses some text.
    answer      json NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (caller, route, key)
);

CREATE INDEX idempotency_keys_age ON idempotency_keys (created_at);
