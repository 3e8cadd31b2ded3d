-- +goose Up

CREATE TABLE contacts (
    merchant_id    uuid NOT NULL,
    phone          bigint NOT NULL,
    tags           text[] NOT NULL,
    attributes     jsonb NOT NULL,
    consent_source text NOT NULL,
    consent_at     timestamptz CHECK ((consent_at IS NULL) = (consent_source = '')),
    updated_at     timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (merchant_id, phone)
);

-- A saved filter over a merchant's contacts.
CREATE TABLE audiences (
    merchant_id uuid NOT NULL REFERENCES merchants,
    name        text COLLATE "C" NOT NULL,
    content     jsonb NOT NULL,
    updated_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (merchant_id, name)
);

CREATE TABLE templates (LIKE audiences INCLUDING ALL, FOREIGN KEY (merchant_id) REFERENCES merchants);

CREATE TABLE schedules (
    id          uuid PRIMARY KEY,
    merchant_id uuid NOT NULL REFERENCES merchants,
    plan        jsonb NOT NULL,
    -- Apart from the plan, which is read often. Null with an audience.
    recipients  jsonb,
    -- Made on the sandbox, and so never sent on a real channel.
    sandbox     boolean NOT NULL,
    paused      boolean NOT NULL DEFAULT false,
    -- The first due time that has no run. Null when none is to come.
    next_at     timestamptz,
    created_at  timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX schedules_merchant ON schedules (merchant_id, id);
CREATE INDEX schedules_due ON schedules (next_at) WHERE NOT paused;

-- The key is the last guard against a due time running twice.
CREATE TABLE schedule_runs (
    schedule_id   uuid NOT NULL REFERENCES schedules ON DELETE CASCADE,
    scheduled_for timestamptz NOT NULL,
    state         text NOT NULL CHECK (state IN ('ran', 'missed', 'failed')),
    manual        boolean NOT NULL DEFAULT false,
    batch_id      uuid CHECK ((batch_id IS NOT NULL) = (state = 'ran')),
    reason        text NOT NULL DEFAULT '',
    detail        text NOT NULL DEFAULT '',
    created_at    timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (schedule_id, scheduled_for)
);

CREATE INDEX schedule_runs_age ON schedule_runs (created_at);

CREATE TABLE coupons (
    id             uuid PRIMARY KEY,
    merchant_id    uuid NOT NULL REFERENCES merchants,
    name           text NOT NULL,
    stock          integer NOT NULL,
    issued         integer NOT NULL DEFAULT 0,
    redeemed       integer NOT NULL DEFAULT 0,
    per_user_limit integer NOT NULL,
    starts_at      timestamptz,
    ends_at        timestamptz,
    created_at     timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT coupon_stock CHECK (issued BETWEEN 0 AND stock)
) WITH (fillfactor = 50);

CREATE INDEX coupons_merchant ON coupons (merchant_id, id);

-- No foreign key: coupons are never deleted, and the check would double the cost of a code.
CREATE TABLE coupon_codes (
    code        bigint PRIMARY KEY,
    coupon_id   uuid NOT NULL,
    -- Null after an erasure.
    phone       bigint,
    -- Which of that phone's codes it is, from 1 to the limit. The unique key then holds the limit.
    nth         integer NOT NULL,
    -- Null for a claim.
    batch_id    uuid,
    created_at  timestamptz NOT NULL DEFAULT now(),
    redeemed_at timestamptz,
    CONSTRAINT coupon_limit UNIQUE (phone, coupon_id, nth)
);

-- Functions, so that the statement that marks or records messages can move the stock with them.
-- The constraints refuse whatever was decided on an outdated reading.
-- +goose StatementBegin
CREATE FUNCTION issue_coupon_codes(coupon uuid, batch uuid, codes bigint[], phones bigint[], nths integer[]) RETURNS void AS $$
BEGIN
    UPDATE coupons SET issued = issued + cardinality(codes) WHERE id = coupon;
    INSERT INTO coupon_codes (code, coupon_id, phone, nth, batch_id)
    SELECT code, coupon, phone, nth, batch FROM unnest(codes, phones, nths) AS grants (code, phone, nth);
END
$$ LANGUAGE plpgsql;
-- +goose StatementEnd

-- +goose StatementBegin
CREATE FUNCTION return_coupon_codes(coupon uuid, batch uuid, codes bigint[]) RETURNS void AS $$
BEGIN
    PERFORM FROM coupons WHERE id = coupon FOR NO KEY UPDATE; -- before its codes, as everywhere
    WITH returned AS (DELETE FROM coupon_codes WHERE code = ANY(codes) AND batch_id = batch AND redeemed_at IS NULL RETURNING 1)
    UPDATE coupons SET issued = issued - (SELECT count(*) FROM returned) WHERE id = coupon;
END
$$ LANGUAGE plpgsql;
-- +goose StatementEnd
