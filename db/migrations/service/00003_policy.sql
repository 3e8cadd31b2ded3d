-- +goose Up

-- What nodes keep in memory. A writer raises its topic's version and stamps its rows with
-- it; the row lock makes versions commit in order, so a reader that follows them misses nothing.
CREATE TABLE live_topics (
    name    text PRIMARY KEY,
    version bigint NOT NULL DEFAULT 0
);

INSERT INTO live_topics (name) VALUES ('accounts'), ('rules'), ('bans'), ('channels'), ('words'), ('copywriting');

CREATE TABLE nodes (
    id      uuid PRIMARY KEY,
    role    text NOT NULL,
    seen_at timestamptz NOT NULL,
    -- How it finds its servers and its breakers.
    report  jsonb NOT NULL
);

-- A rule is the last of its versions that was applied.
CREATE TABLE rule_versions (
    name       text COLLATE "C" NOT NULL,
    version    integer NOT NULL,
    -- Null when the version deletes the rule.
    spec       jsonb,
    state      text NOT NULL CHECK (state IN ('pending', 'applied', 'rejected', 'superseded')),
    author     text NOT NULL,
    decider    text NOT NULL DEFAULT '',
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (name, version)
);

INSERT INTO rule_versions (name, version, state, author, spec)
SELECT name, 1, 'applied', 'volley', jsonb_build_object(
    kind, target, 'dimension', dimension, 'algorithm', algorithm, 'limit', amount, 'window', span, 'percent', 100)
FROM (VALUES
    ('phone-verification', 'category', 'verification', 'phone', 'sliding_window', 3, '10m'),
    ('phone-notification', 'category', 'notification', 'phone', 'sliding_window', 50, '24h'),
    ('phone-marketing', 'category', 'marketing', 'phone', 'sliding_window', 3, '24h'),
    ('end-user-verification', 'category', 'verification', 'ip', 'sliding_window', 1000, '1h'),
    ('merchant-daily', 'category', '*', 'merchant', 'sliding_window', 1000000000, '24h'),
    ('global-minute', 'category', '*', 'global', 'sliding_window', 60000000, '1m'),
    ('ip-hourly', 'route', '*', 'ip', 'sliding_window', 100000000, '1h'),
    ('admin', 'route', 'admin', 'ip', 'fixed_window', 12000, '1m'),
    ('failed-logins', 'route', 'login', 'ip', 'fixed_window', 100, '1m'),
    ('coupon-claims', 'route', 'POST /v1/coupons/{id}/claims', 'phone', 'sliding_window', 60, '1m'),
    ('generations', 'route', 'POST /v1/generations', 'merchant', 'sliding_window', 6000, '1m')
) AS shipped (name, kind, target, dimension, algorithm, amount, span);

CREATE TABLE refusals (
    day      date NOT NULL,
    rule     text COLLATE "C" NOT NULL,
    refused  bigint NOT NULL,
    shadowed bigint NOT NULL,
    PRIMARY KEY (day, rule)
);

CREATE TABLE bans (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind       text NOT NULL,
    value      text COLLATE "C" NOT NULL,
    reason     text NOT NULL,
    author     text NOT NULL,
    -- Null for good. Lifting a ban ends it here, so that nodes see that as a change too.
    expires_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    version    bigint NOT NULL,
    UNIQUE (value, kind)
);

CREATE INDEX bans_changes ON bans (version, id);

CREATE TABLE daily_usage (
    merchant_id uuid NOT NULL,
    -- A rehearsal must not use up what real messages may need.
    sandbox     boolean NOT NULL,
    day         date NOT NULL,
    parts       bigint NOT NULL,
    PRIMARY KEY (merchant_id, sandbox, day)
) WITH (fillfactor = 50);

-- A merchant's day, and what it may send in it. Bulk traffic leaves a twentieth for login codes.
CREATE VIEW daily_quotas AS
SELECT id AS merchant_id, day, daily_quota AS urgent_limit, daily_quota - daily_quota / 20 AS bulk_limit,
    (day + 1)::timestamp AT TIME ZONE timezone AS resets_at
FROM merchants, LATERAL (SELECT (statement_timestamp() AT TIME ZONE timezone)::date AS day) AS today;

-- A function, so that the statement that marks messages can spend for them, or fail with it.
-- +goose StatementBegin
CREATE FUNCTION spend_daily_quota(merchant uuid, on_sandbox boolean, urgent boolean, amount bigint) RETURNS bigint AS $$
DECLARE
    today   date;
    allowed bigint;
    used    bigint;
    whole   bigint;
BEGIN
    SELECT day, CASE WHEN urgent THEN urgent_limit ELSE bulk_limit END, urgent_limit INTO today, allowed, whole
    FROM daily_quotas WHERE merchant_id = merchant;
    INSERT INTO daily_usage AS u VALUES (merchant, on_sandbox, today, amount)
    ON CONFLICT (merchant_id, sandbox, day) DO UPDATE SET parts = u.parts + amount
    RETURNING parts INTO used;
    IF used > allowed THEN
        RAISE 'the daily quota is spent' USING ERRCODE = 'VQ001';
    END IF;
    IF 5 * used >= 4 * whole AND 5 * (used - amount) < 4 * whole THEN
        PERFORM emit_event(merchant, 'quota.warning', jsonb_build_object('day', today, 'used', used, 'limit', whole, 'sandbox', on_sandbox));
    END IF;
    RETURN used;
END
$$ LANGUAGE plpgsql;
-- +goose StatementEnd
