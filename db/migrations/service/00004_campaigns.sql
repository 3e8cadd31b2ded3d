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

-- Neither retention nor an erasure touches these.
CREATE TABLE opt_outs (
    merchant_id uuid NOT NULL,
    phone       bigint NOT NULL,
    created_at  timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (merchant_id, phone)
);
