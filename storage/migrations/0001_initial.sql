-- Times are Unix seconds. JSON is stored as text. PostgreSQL gets this too, through postgres/schema.py.

-- Run status: is it alive, in which phase, waiting for whom?
CREATE TABLE runs (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    task         TEXT NOT NULL,
    goal         TEXT NOT NULL,
    requester    TEXT NOT NULL,
    starter      TEXT NOT NULL,
    chat         TEXT,
    origin       TEXT,
    state        TEXT NOT NULL CHECK (state IN (
        'queued', 'running', 'waiting', 'blocked', 'failed', 'stopping', 'stopped', 'held', 'completed', 'closed')),
    live         INTEGER NOT NULL,
    reason       TEXT,
    position     TEXT NOT NULL,
    code_digest  TEXT NOT NULL,
    code_changed INTEGER NOT NULL DEFAULT 0,
    version      TEXT NOT NULL DEFAULT '',
    unique_key   TEXT,
    forked_from  INTEGER REFERENCES runs,
    round        INTEGER NOT NULL DEFAULT 1,
    step_limit   INTEGER,
    steps_used   INTEGER NOT NULL DEFAULT 0,
    turn_limit   INTEGER NOT NULL,
    turns_used   INTEGER NOT NULL DEFAULT 0,
    token_limit  INTEGER,
    tokens_used  INTEGER NOT NULL DEFAULT 0,
    cost_limit   REAL,
    cost_used    REAL NOT NULL DEFAULT 0,
    unmeasured   INTEGER NOT NULL DEFAULT 0,
    unpriced     INTEGER NOT NULL DEFAULT 0,
    deadline     REAL,
    told         INTEGER NOT NULL DEFAULT 0,
    crashes      INTEGER NOT NULL DEFAULT 0,
    resumed      INTEGER NOT NULL DEFAULT 0,
    claim        INTEGER NOT NULL DEFAULT 0,
    wake_at      REAL,
    attempt_at   REAL,
    interrupted  TEXT,
    stop         TEXT,
    hold         TEXT,
    firing       TEXT,
    reporter     TEXT,
    created_at   REAL NOT NULL,
    state_since  REAL NOT NULL,
    active_at    REAL NOT NULL,
    CHECK (state NOT IN ('blocked', 'failed', 'closed') OR reason IS NOT NULL),
    CHECK (state <> 'queued' OR wake_at IS NOT NULL),
    CHECK (state <> 'stopping' OR stop IS NOT NULL),
    CHECK (state <> 'held' OR hold IS NOT NULL)
);
CREATE INDEX runs_due ON runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX runs_due_unqueued ON runs (wake_at) WHERE wake_at IS NOT NULL AND state <> 'queued';
CREATE INDEX runs_under_way ON runs (id) WHERE state = 'running' OR stop IS NOT NULL;
CREATE INDEX runs_with_operators ON runs (id) WHERE hold IS NOT NULL AND live = 1;
CREATE INDEX runs_of_scripts ON runs (live, state) WHERE reporter IS NOT NULL;
CREATE INDEX runs_by_recency ON runs (live, state_since);
CREATE INDEX runs_by_chat ON runs (chat, live, state_since);
CREATE INDEX runs_by_requester ON runs (requester, live, state_since);
CREATE INDEX runs_by_starter ON runs (starter, id);
CREATE INDEX runs_by_state ON runs (state, id);
CREATE INDEX runs_by_parent ON runs (forked_from) WHERE forked_from IS NOT NULL;
CREATE INDEX runs_unfinished ON runs (task, unique_key)
    WHERE unique_key IS NOT NULL AND state <> 'completed' AND state <> 'closed';
CREATE INDEX runs_closed ON runs (task, unique_key) WHERE unique_key IS NOT NULL AND state = 'closed';

CREATE TABLE run_data (
    run_id       INTEGER PRIMARY KEY REFERENCES runs,
    input        TEXT NOT NULL,
    input_digest TEXT NOT NULL,
    carried      TEXT NOT NULL,
    result       TEXT
);

-- Events: what just happened, and what happened last time?
CREATE TABLE events (
    id         INTEGER PRIMARY KEY,
    run_id     INTEGER NOT NULL REFERENCES runs,
    at         REAL NOT NULL,
    kind       TEXT NOT NULL,
    name       TEXT NOT NULL,
    occurrence INTEGER NOT NULL,
    actor      TEXT NOT NULL,
    detail     TEXT NOT NULL
);
CREATE INDEX events_by_run ON events (run_id, id);
CREATE TRIGGER events_are_append_only BEFORE UPDATE ON events
BEGIN
    SELECT RAISE(ABORT, 'events are append-only');
END;

-- The replay log.
CREATE TABLE calls (
    run_id         INTEGER NOT NULL REFERENCES runs,
    name           TEXT NOT NULL,
    occurrence     INTEGER NOT NULL,
    kind           TEXT NOT NULL,
    digest         TEXT NOT NULL,
    asked_after    INTEGER NOT NULL,
    started_at     REAL NOT NULL,
    state          TEXT NOT NULL,
    attempts       INTEGER NOT NULL,
    wake_at        REAL,
    timed_by       REAL,
    detail         TEXT,
    sequence       INTEGER,
    outcome        TEXT,
    provisional    INTEGER NOT NULL,
    attempt_limit  INTEGER NOT NULL DEFAULT 0,
    answer         TEXT,
    PRIMARY KEY (run_id, name, occurrence),
    CHECK ((state IN ('done', 'failed')) = (sequence IS NOT NULL))
);
CREATE INDEX calls_open ON calls (run_id, state, started_at) WHERE state = 'running' OR state = 'waiting';

-- Writes to the outside world. A row outlasts rewinds and rounds, which only untie it from the replay log.
CREATE TABLE actions (
    run_id      INTEGER NOT NULL REFERENCES runs,
    key         TEXT NOT NULL,
    name        TEXT NOT NULL,
    occurrence  INTEGER,
    digest      TEXT NOT NULL,
    arguments   TEXT NOT NULL,
    code_digest TEXT NOT NULL,
    state       TEXT NOT NULL CHECK (state IN (
        'unconfirmed', 'sending', 'unknown', 'not_applied', 'failed', 'done', 'skipped')),
    at          REAL NOT NULL,
    attempts    INTEGER NOT NULL,
    alive       INTEGER NOT NULL,
    ended_at    REAL,
    timed_by    REAL,
    may_linger  INTEGER NOT NULL,
    can_settle  INTEGER NOT NULL,
    kept        INTEGER NOT NULL,
    unlike      TEXT NOT NULL,
    released    INTEGER NOT NULL,
    number      INTEGER,
    settled_by  TEXT NOT NULL,
    actor       TEXT NOT NULL,
    error       TEXT,
    brief       TEXT,
    receipt     TEXT,
    PRIMARY KEY (run_id, key),
    CHECK ((state = 'done') = (number IS NOT NULL))
);
CREATE UNIQUE INDEX actions_done ON actions (run_id, number) WHERE number IS NOT NULL;
CREATE INDEX actions_open ON actions (run_id, state, at) WHERE number IS NULL;
CREATE INDEX actions_alive ON actions (run_id) WHERE alive = 1;

-- A row for each version that was put to people. `occurrence` ties it to its call, as long as that is in the log.
CREATE TABLE reviews (
    id          TEXT PRIMARY KEY,
    run_id      INTEGER NOT NULL REFERENCES runs,
    name        TEXT NOT NULL,
    occurrence  INTEGER,
    digest      TEXT NOT NULL,
    previous    TEXT REFERENCES reviews,
    role        TEXT NOT NULL,
    quorum      INTEGER NOT NULL,
    barred      TEXT NOT NULL,
    pins        TEXT NOT NULL,
    for_tool    INTEGER NOT NULL,
    question_id INTEGER NOT NULL UNIQUE REFERENCES events,
    asked_at    REAL NOT NULL,
    expires_at  REAL,
    state       TEXT NOT NULL CHECK (state IN (
        'open', 'approved', 'rejected', 'changes', 'expired', 'superseded', 'withdrawn', 'void', 'overtaken')),
    approvers   TEXT NOT NULL,
    refused_by  TEXT NOT NULL,
    comment     TEXT NOT NULL,
    content     TEXT NOT NULL
);
CREATE INDEX reviews_by_previous ON reviews (previous) WHERE previous IS NOT NULL;
CREATE INDEX reviews_by_name ON reviews (run_id, name, question_id);
CREATE INDEX reviews_in_the_log ON reviews (run_id, question_id) WHERE occurrence IS NOT NULL;
CREATE INDEX reviews_open_by_run ON reviews (run_id, question_id) WHERE state = 'open';
CREATE INDEX reviews_open_by_role ON reviews (role, question_id) WHERE state = 'open';

-- Signals that came before the run waited for them.
CREATE TABLE signals (
    id     INTEGER PRIMARY KEY,
    run_id INTEGER NOT NULL REFERENCES runs,
    name   TEXT NOT NULL,
    given  TEXT NOT NULL,
    at     REAL NOT NULL
);
CREATE INDEX signals_by_name ON signals (run_id, name, id);

-- The queues for resources. A row is tied to the call that entered its block, and is there until that block ends.
CREATE TABLE places (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    resource   TEXT NOT NULL,
    run_id     INTEGER NOT NULL REFERENCES runs,
    name       TEXT NOT NULL,
    occurrence INTEGER NOT NULL,
    state      TEXT NOT NULL CHECK (state IN ('waiting', 'granted', 'held')),
    since      REAL NOT NULL,
    within     TEXT NOT NULL,
    stuck      INTEGER NOT NULL DEFAULT 0,
    UNIQUE (run_id, name, occurrence)
);
CREATE INDEX places_in_order ON places (resource, state, id);
CREATE INDEX places_nested ON places (id) WHERE state = 'waiting' AND within <> '[]';

-- From the settings of the process that serves the database, so that any process can hand a resource on.
CREATE TABLE capacities (
    resource TEXT PRIMARY KEY,
    capacity INTEGER NOT NULL
);

CREATE TABLE schedules (
    task       TEXT PRIMARY KEY,
    timing     TEXT NOT NULL,
    next_at    REAL NOT NULL,
    queued_at  REAL,
    paused_by  TEXT NOT NULL DEFAULT '',
    run_id     INTEGER REFERENCES runs,
    skipped    INTEGER NOT NULL DEFAULT 0,
    troubled   INTEGER NOT NULL DEFAULT 0,
    result     TEXT
);

-- The key by which a script that is run again finds its run.
CREATE TABLE report_keys (
    owner  TEXT NOT NULL,
    key    TEXT NOT NULL,
    run_id INTEGER NOT NULL REFERENCES runs,
    PRIMARY KEY (owner, key)
);
CREATE INDEX report_keys_by_run ON report_keys (run_id);

-- What people have told a run. They are numbered from 1, and the replay log holds how far the run has read.
CREATE TABLE messages (
    run_id INTEGER NOT NULL REFERENCES runs,
    number INTEGER NOT NULL,
    text   TEXT NOT NULL,
    PRIMARY KEY (run_id, number)
);

-- Evidence: what has verifiably landed?
-- A rewind supersedes it. `occurrence` ties it to its call, until the round ends.
CREATE TABLE evidence (
    id         INTEGER PRIMARY KEY,
    run_id     INTEGER NOT NULL REFERENCES runs,
    name       TEXT NOT NULL,
    occurrence INTEGER,
    superseded INTEGER NOT NULL DEFAULT 0,
    holds      INTEGER NOT NULL,
    reported   INTEGER NOT NULL DEFAULT 0,
    value      TEXT,
    at         REAL NOT NULL
);
CREATE INDEX evidence_by_run ON evidence (run_id, superseded, id);

-- The files that a run has saved. Their content is in a folder beside the database.
CREATE TABLE artifacts (
    id      INTEGER PRIMARY KEY,
    run_id  INTEGER NOT NULL REFERENCES runs,
    name    TEXT NOT NULL,
    version INTEGER NOT NULL,
    sha256  TEXT NOT NULL,
    size    INTEGER NOT NULL,
    at      REAL NOT NULL,
    UNIQUE (run_id, name, version)
);
CREATE INDEX artifacts_by_run ON artifacts (run_id, id);

-- Observations: what did the outside system say, at which version, when? A row a version.
CREATE TABLE observations (
    id         INTEGER PRIMARY KEY,
    run_id     INTEGER NOT NULL REFERENCES runs,
    name       TEXT NOT NULL,
    version    TEXT NOT NULL,
    expected   TEXT NOT NULL,
    at         REAL NOT NULL,
    read_at    REAL NOT NULL,
    changed_by TEXT NOT NULL DEFAULT '',
    value      TEXT NOT NULL
);
CREATE INDEX observations_by_run ON observations (run_id, id);
CREATE INDEX observations_by_name ON observations (run_id, name, id);

-- Conversation summary: what is this chat about? A model's `gist` covers the runs that had ended by `gist_until`.
CREATE TABLE conversations (
    chat       TEXT NOT NULL,
    thread     TEXT NOT NULL,
    language   TEXT NOT NULL,
    topics     TEXT NOT NULL,
    gist       TEXT NOT NULL DEFAULT '',
    gist_until REAL NOT NULL DEFAULT 0,
    PRIMARY KEY (chat, thread)
);

-- Someone has pressed Reject or Request changes, and their next message is the comment.
CREATE TABLE drafts (
    chat   TEXT NOT NULL,
    person TEXT NOT NULL,
    review TEXT NOT NULL REFERENCES reviews,
    verb   TEXT NOT NULL,
    at     REAL NOT NULL,
    PRIMARY KEY (chat, person)
);

-- Starts and controls that have taken effect, so that a repeat does nothing.
CREATE TABLE requests (
    id     TEXT PRIMARY KEY,
    run_id INTEGER NOT NULL REFERENCES runs
);
CREATE INDEX requests_by_run ON requests (run_id);

-- A handled message keeps only its id, against redelivery.
CREATE TABLE inbox (
    id          INTEGER PRIMARY KEY,
    message_id  TEXT NOT NULL UNIQUE,
    chat        TEXT NOT NULL,
    payload     TEXT,
    received_at REAL NOT NULL
);
CREATE INDEX inbox_pending ON inbox (chat, id) WHERE payload IS NOT NULL;

-- What people have yet to be told. Without an event, only that the run has moved.
CREATE TABLE notices (
    run_id   INTEGER NOT NULL REFERENCES runs,
    event_id INTEGER UNIQUE REFERENCES events
);
CREATE UNIQUE INDEX notices_one_move_a_run ON notices (run_id) WHERE event_id IS NULL;

CREATE TABLE outbox (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    key          TEXT NOT NULL,
    chat         TEXT NOT NULL,
    thread       TEXT NOT NULL,
    reply_to     TEXT NOT NULL,
    purpose      TEXT NOT NULL,
    run_id       INTEGER REFERENCES runs,
    question_id  INTEGER REFERENCES events,
    under        INTEGER REFERENCES events,
    person       TEXT NOT NULL,
    language     TEXT NOT NULL,
    payload      TEXT NOT NULL,
    created_at   REAL NOT NULL,
    parts_sent   INTEGER NOT NULL DEFAULT 0,
    attempted_at REAL
);
CREATE INDEX outbox_by_chat ON outbox (chat, id);

-- With `due_at`, the card is held back until then, in case the run ends first.
CREATE TABLE cards (
    run_id         INTEGER PRIMARY KEY REFERENCES runs,
    chat           TEXT NOT NULL,
    ref            TEXT NOT NULL DEFAULT '',
    revision       INTEGER NOT NULL DEFAULT 0,
    shown_revision INTEGER NOT NULL DEFAULT 0,
    shown_digest   TEXT NOT NULL DEFAULT '',
    shown_at       REAL NOT NULL DEFAULT 0,
    due_at         REAL
);
CREATE INDEX cards_held_back ON cards (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX cards_stale ON cards (chat, shown_at) WHERE revision > shown_revision AND ref <> '';

CREATE TABLE links (
    id          INTEGER PRIMARY KEY,
    chat        TEXT NOT NULL,
    thread      TEXT NOT NULL,
    ref         TEXT NOT NULL,
    run_id      INTEGER NOT NULL REFERENCES runs,
    question_id INTEGER REFERENCES events,
    at          REAL NOT NULL,
    UNIQUE (chat, ref, run_id)
);
CREATE INDEX links_by_run ON links (run_id);
CREATE INDEX links_by_place ON links (chat, thread, id);
CREATE INDEX links_by_question ON links (chat, question_id) WHERE question_id IS NOT NULL;
CREATE INDEX links_to_question ON links (question_id) WHERE question_id IS NOT NULL;

-- Who else may see a run: a role that it has put a question to, or a person who asked for the same work.
CREATE TABLE audiences (
    role   TEXT NOT NULL,
    run_id INTEGER NOT NULL REFERENCES runs,
    PRIMARY KEY (role, run_id)
);
CREATE INDEX audiences_by_run ON audiences (run_id);

CREATE TABLE dead_chats (
    chat  TEXT PRIMARY KEY,
    cause TEXT NOT NULL,
    since REAL NOT NULL
);

-- What operators have set from chat. The settings add to it.
CREATE TABLE grants (
    role    TEXT NOT NULL,
    account TEXT NOT NULL,
    PRIMARY KEY (role, account)
);

CREATE TABLE role_channels (
    role TEXT PRIMARY KEY,
    chat TEXT NOT NULL
);

-- Accounts that are one person's have the same `person`, which is one of them.
CREATE TABLE accounts (
    account TEXT PRIMARY KEY,
    person  TEXT NOT NULL
);

-- Who changed those three, and when. Append-only.
CREATE TABLE access_changes (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    at         REAL NOT NULL,
    actor      TEXT NOT NULL,
    kind       TEXT NOT NULL,
    subject    TEXT NOT NULL,
    object     TEXT NOT NULL,
    request_id TEXT UNIQUE
);

-- Pairing codes, sign-in links and sessions. Only the digest of each is kept.
CREATE TABLE passes (
    digest     TEXT PRIMARY KEY,
    purpose    TEXT NOT NULL,
    person     TEXT NOT NULL,
    expires_at REAL NOT NULL,
    misses     INTEGER NOT NULL DEFAULT 0
);
