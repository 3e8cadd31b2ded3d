-- +goose Up

-- Neither retention nor an erasure touches these.
CREATE TABLE opt_outs (
    phone       bigint NOT NULL,
    -- The nil id stands for every merchant that uses the sender.
    merchant_id uuid NOT NULL,
    -- Whom the person told to stop. Empty when the merchant has entered it.
    sender      text NOT NULL,
    -- One from the carrier, for every merchant, also stops what is not marketing.
    source      text NOT NULL CHECK (source IN ('merchant', 'reply', 'carrier')),
    created_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (phone, merchant_id, sender, source)
);

CREATE INDEX opt_outs_merchant ON opt_outs (merchant_id, phone);
CREATE INDEX opt_outs_carrier ON opt_outs (phone) WHERE source = 'carrier';

-- Receipts that have been acknowledged and not yet matched, many to a row.
CREATE TABLE receipt_inbox (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    channel  text NOT NULL,
    receipts bytea NOT NULL,
    size     integer NOT NULL,
    tries    integer NOT NULL,
    due_at   timestamptz NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

ALTER TABLE receipt_inbox ALTER receipts SET STORAGE EXTERNAL;
CREATE INDEX receipt_inbox_due ON receipt_inbox (due_at);

CREATE TABLE replies (
    id          uuid PRIMARY KEY,
    channel     text NOT NULL,
    carrier_id  text,
    phone       bigint NOT NULL,
    sender      text NOT NULL,
    text        text NOT NULL,
    intent      text NOT NULL,
    -- Null unless exactly one merchant fits.
    merchant_id uuid,
    message_id  text NOT NULL,
    received_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (phone, channel, carrier_id)
);

CREATE INDEX replies_merchant ON replies (merchant_id, id);
CREATE INDEX replies_age ON replies (received_at);

CREATE TABLE webhooks (
    id          uuid PRIMARY KEY,
    merchant_id uuid NOT NULL REFERENCES merchants,
    url         text NOT NULL,
    secret      text NOT NULL,
    events      text[] NOT NULL,
    disabled    boolean NOT NULL DEFAULT false,
    created_at  timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX webhooks_merchant ON webhooks (merchant_id, id);

-- What has happened and has yet to become jobs. The scheduler puts what belongs together into one.
CREATE TABLE events (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    merchant_id uuid NOT NULL,
    type        text NOT NULL,
    data        jsonb NOT NULL,
    happened_at timestamptz NOT NULL DEFAULT now()
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

-- A function, so that an event is stored by the very statement that causes it.
-- +goose StatementBegin
CREATE FUNCTION emit_event(merchant uuid, event_type text, event_data jsonb) RETURNS void AS $$
BEGIN
    IF EXISTS (SELECT FROM webhooks WHERE merchant_id = merchant AND NOT disabled AND event_type = ANY(events)) THEN
        INSERT INTO events (merchant_id, type, data) VALUES (merchant, event_type, event_data);
    END IF;
END
$$ LANGUAGE plpgsql;
-- +goose StatementEnd
