-- +goose Up

-- What happened in ten seconds, for charts and alerts. A day is kept.
CREATE TABLE samples (
    -- The nil id has the sum over all merchants.
    merchant_id uuid NOT NULL,
    at          timestamptz NOT NULL,
    series      text COLLATE "C" NOT NULL,
    value       double precision NOT NULL,
    PRIMARY KEY (merchant_id, at, series)
) WITH (fillfactor = 80);

CREATE INDEX samples_age ON samples (at);

CREATE TABLE alerts (
    name        text NOT NULL,
    subject     text NOT NULL,
    summary     text NOT NULL,
    since       timestamptz NOT NULL,
    -- When a node last found it so. Null once it has recovered.
    seen_at     timestamptz,
    notified_at timestamptz,
    -- This time round was announced, so its recovery is too.
    announced   boolean NOT NULL,
    PRIMARY KEY (name, subject)
);

CREATE TABLE audit_log (
    id          uuid PRIMARY KEY,
    operator    text NOT NULL,
    -- The merchant who acted, or for whom the operator did.
    merchant_id uuid,
    action      text NOT NULL,
    target      text NOT NULL,
    detail      text NOT NULL,
    address     text NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX audit_log_merchant ON audit_log (merchant_id, id);

-- A log-in to the console, or a link that makes one. It stands and falls with its key.
CREATE TABLE sessions (
    hash       bytea PRIMARY KEY,
    key_hash   bytea NOT NULL,
    is_link    boolean NOT NULL,
    expires_at timestamptz NOT NULL
);

CREATE INDEX sessions_age ON sessions (expires_at);
