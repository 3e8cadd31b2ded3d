-- +goose Up

-- One row for each unfinished job. The broker only carries pointers to these
-- rows, so a job outlives it.
CREATE TABLE volley_outbox (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    queue    text NOT NULL,
    kind     text NOT NULL,
    payload  jsonb NOT NULL,
    share    text COLLATE "C" NOT NULL,
    -- Where in a trace it was added.
    trace    text NOT NULL,
    state    text NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'published', 'running')),
    -- waiting: when to publish. published: when it was. running: when the lease ends.
    due_at   timestamptz NOT NULL,
    -- In its share's line, the row counts as having waited this much longer.
    lead     interval NOT NULL,
    -- New each time the row goes back to waiting, which makes older deliveries void.
    ticket   uuid NOT NULL DEFAULT gen_random_uuid(),
    claim    uuid CHECK ((claim IS NOT NULL) = (state = 'running')),
    failures integer NOT NULL DEFAULT 0,
    -- Runs in a row that ended with their worker's death.
    crashes  integer NOT NULL DEFAULT 0
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE INDEX volley_outbox_waiting ON volley_outbox (share, ((due_at AT TIME ZONE 'UTC') - lead), id) WHERE state = 'waiting';
CREATE INDEX volley_outbox_out ON volley_outbox (share) WHERE state <> 'waiting';

CREATE TABLE volley_dead_letters (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id       text COLLATE "C" NOT NULL UNIQUE,
    kind     text NOT NULL,
    -- Empty when the letter is not a job that can be enqueued again.
    queue    text NOT NULL,
    share    text NOT NULL,
    -- What the letter belongs to, such as a batch.
    subject  text COLLATE "C" NOT NULL,
    payload  jsonb NOT NULL,
    reason   text NOT NULL,
    detail   text NOT NULL,
    attempts integer NOT NULL,
    died_at  timestamptz NOT NULL DEFAULT now()
);

CREATE INDEX volley_dead_letters_subject ON volley_dead_letters (subject, position);
