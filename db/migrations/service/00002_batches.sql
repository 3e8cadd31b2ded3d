-- +goose Up

-- What workers have been started with, and what an operator has set. No secrets.
CREATE TABLE channels (
    name       text PRIMARY KEY,
    info       jsonb NOT NULL,
    -- In the failover order.
    position   integer NOT NULL,
    paused     boolean NOT NULL DEFAULT false,
    -- In place of the URL's. Zero is unlimited.
    rate       double precision,
    started_at timestamptz NOT NULL DEFAULT now()
);

-- How each live worker finds each of its channels.
CREATE TABLE channel_links (
    channel text NOT NULL,
    worker  uuid NOT NULL,
    state   text NOT NULL,
    detail  text NOT NULL,
    seen_at timestamptz NOT NULL,
    PRIMARY KEY (channel, worker)
) WITH (fillfactor = 50);

CREATE TABLE batches (
    id             uuid PRIMARY KEY,
    merchant_id    uuid NOT NULL REFERENCES merchants,
    state          text NOT NULL CHECK (state IN ('running', 'paused', 'finished', 'cancelled', 'pruned')),
    paused_by      text NOT NULL DEFAULT '',
    -- A batch pauses itself only once: after that its merchant has decided.
    paused_itself  boolean NOT NULL DEFAULT false,
    -- Spare turns that have left while the batch could not move.
    resting_turns  integer NOT NULL DEFAULT 0,
    category       text NOT NULL,
    region         text NOT NULL,
    -- Empty until it has been written from the brief.
    text           text NOT NULL,
    brief          text NOT NULL,
    industry       text NOT NULL,
    write          text NOT NULL,
    review         text NOT NULL,
    max_parts      integer NOT NULL,
    -- Where a text that was written is from, and whether it waits for approval.
    source         text NOT NULL DEFAULT '',
    unapproved     boolean NOT NULL DEFAULT false,
    -- How often the merchant has approved. A recipient's own text names the round that it needs.
    approved_rounds integer NOT NULL DEFAULT 0,
    -- The order in which each recipient's values are stored.
    variables      text[] NOT NULL,
    signature      text NOT NULL,
    -- The merchant's name and its opt-out notice, for marketing.
    sender_name    text NOT NULL,
    notice         text NOT NULL,
    -- The template's approvals, by channel.
    approvals      jsonb NOT NULL,
    total          integer NOT NULL,
    -- Null when no worker had ever started; the first one to take the batch decides.
    sandbox        boolean,
    -- Single messages that came together, and paid their quotas at the door. They have no fingerprint.
    single         boolean NOT NULL,
    test           boolean NOT NULL,
    resend_of      uuid,
    -- Each recipient gets one of its codes, for {{coupon}}.
    coupon_id      uuid,
    fingerprint    bytea,
    send_at        timestamptz,
    expires_at     timestamptz,
    waiting_reason text NOT NULL DEFAULT '',
    waiting_until  timestamptz,
    -- While these are set, workers make the batch's pending messages dead with this cause.
    fault_reason   text NOT NULL DEFAULT '',
    fault_detail   text NOT NULL DEFAULT '',
    created_at     timestamptz NOT NULL DEFAULT now(),
    finished_at    timestamptz,
    -- The counts by state of a batch that has ended, unless they have changed since.
    tally          bigint[]
);

CREATE INDEX batches_merchant ON batches (merchant_id, id) WHERE NOT single;
CREATE INDEX batches_listed ON batches (id) WHERE NOT single;
CREATE INDEX batches_open ON batches (merchant_id) WHERE finished_at IS NULL;
CREATE INDEX batches_ended ON batches (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX batches_untallied ON batches (id) WHERE finished_at IS NOT NULL AND tally IS NULL AND total > 1000;
CREATE INDEX batches_fingerprint ON batches (fingerprint) WHERE fingerprint IS NOT NULL;

-- Up to 1,000 consecutive rows of a list: the unit that a worker holds.
CREATE TABLE slices (
    batch_id    uuid NOT NULL REFERENCES batches DEFERRABLE INITIALLY DEFERRED,
    number      integer NOT NULL,
    size        integer NOT NULL,
    pending     integer NOT NULL,
    sending     integer NOT NULL DEFAULT 0,
    sent        integer NOT NULL DEFAULT 0,
    delivered   integer NOT NULL DEFAULT 0,
    undelivered integer NOT NULL DEFAULT 0,
    failed      integer NOT NULL DEFAULT 0,
    dead        integer NOT NULL DEFAULT 0,
    unknown     integer NOT NULL DEFAULT 0,
    skipped     integer NOT NULL,
    -- The number of entries in slice_log.
    version     integer NOT NULL DEFAULT 0,
    -- The number of writes made under a claim. It lets a worker repeat one safely.
    step        integer NOT NULL DEFAULT 0,
    -- The job whose run holds the slice, and that run's claim.
    job_id      bigint,
    claim       uuid,
    -- What the holder has read of its recipients is out of date, so it may mark no more.
    stale       boolean NOT NULL DEFAULT false,
    -- Null when nothing is left to do.
    due_at      timestamptz,
    wait_reason text NOT NULL DEFAULT '',
    recipients  bytea NOT NULL,
    PRIMARY KEY (batch_id, number),
    CONSTRAINT states_add_up CHECK (
        pending + sending + sent + delivered + undelivered + failed + dead + unknown + skipped = size
        AND least(pending, sending, sent, delivered, undelivered, failed, dead, unknown, skipped) >= 0)
) WITH (fillfactor = 70);

-- Out of line, the packed recipients are not copied when the counts change.
-- Compression would cost more time than its few bytes are worth.
ALTER TABLE slices ALTER recipients SET STORAGE EXTERNAL;

CREATE INDEX slices_open ON slices (batch_id, number) WHERE due_at IS NOT NULL;
CREATE INDEX slices_held ON slices (claim) WHERE claim IS NOT NULL;

-- Each entry packs the new status of a group of a slice's messages. A
-- message's status is the last one written for it.
CREATE TABLE slice_log (
    batch_id   uuid NOT NULL,
    slice      integer NOT NULL,
    version    integer NOT NULL,
    written_at timestamptz NOT NULL DEFAULT now(),
    changes    bytea NOT NULL,
    PRIMARY KEY (batch_id, slice, version)
);

ALTER TABLE slice_log ALTER changes SET STORAGE EXTERNAL;

-- Two narrow indexes into the packed rows. A foreign key would double their cost.
CREATE TABLE message_phones (
    phone    bigint NOT NULL,
    batch_id uuid NOT NULL,
    position integer NOT NULL
);

CREATE INDEX message_phones_phone ON message_phones (phone);

CREATE TABLE message_carrier_ids (
    batch_id   uuid NOT NULL,
    position   integer NOT NULL,
    carrier_id text COLLATE "C" NOT NULL
);

CREATE INDEX message_carrier_ids_id ON message_carrier_ids (carrier_id);

-- What channels took, by the quarter of an hour, so that any time zone's days add up from it.
CREATE TABLE usage_totals (
    quarter       timestamptz NOT NULL,
    merchant_id   uuid NOT NULL,
    channel       text NOT NULL,
    sandbox       boolean NOT NULL,
    -- Of one part, in billionths.
    price         bigint NOT NULL,
    parts         bigint NOT NULL,
    unknown_parts bigint NOT NULL,
    sent          bigint NOT NULL,
    delivered     bigint NOT NULL,
    undelivered   bigint NOT NULL,
    failed        bigint NOT NULL,
    dead          bigint NOT NULL,
    unknown       bigint NOT NULL,
    PRIMARY KEY (merchant_id, quarter, channel, sandbox, price)
) WITH (fillfactor = 80);

CREATE INDEX usage_totals_time ON usage_totals (quarter);

-- Changes to those totals. Workers only append, so that none waits for another's row.
CREATE TABLE usage_entries (LIKE usage_totals)
WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_truncate = false);

-- At most one row. Without it, nothing is pruned.
CREATE TABLE retention (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    days     integer NOT NULL CHECK (days > 0)
);
