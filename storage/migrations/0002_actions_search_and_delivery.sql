-- A run that was closed with an action in doubt stays in the lists of what waits for a person.
CREATE INDEX actions_unknown ON actions (run_id) WHERE state = 'unknown';

-- Who has asked, and in which chat, to be told how a run turns out. They hear of the events after `after_event`.
-- Someone who may see the run only `as_member` of its chat has the outcome `due_event` wait until that is confirmed.
CREATE TABLE followers (
    run_id      INTEGER NOT NULL REFERENCES runs,
    chat        TEXT NOT NULL,
    person      TEXT NOT NULL,
    thread      TEXT NOT NULL,
    ref         TEXT NOT NULL,
    private     INTEGER NOT NULL,
    language    TEXT NOT NULL,
    after_event INTEGER NOT NULL,
    as_member   INTEGER NOT NULL,
    due_event   INTEGER,
    due_at      REAL,
    PRIMARY KEY (run_id, chat, person)
);
CREATE INDEX followers_by_chat ON followers (chat, person, run_id);
CREATE INDEX followers_due ON followers (due_at) WHERE due_at IS NOT NULL;

-- The shared chats in which runs have begun, and who has been seen in which. They say what to ask a platform about.
CREATE TABLE shared_chats (
    chat     TEXT PRIMARY KEY,
    platform TEXT NOT NULL,
    at       REAL NOT NULL
);
CREATE INDEX shared_chats_by_recency ON shared_chats (platform, at);

CREATE TABLE chat_visitors (
    person TEXT NOT NULL,
    chat   TEXT NOT NULL,
    at     REAL NOT NULL,
    PRIMARY KEY (person, chat)
);

INSERT INTO chat_visitors (person, chat, at)
SELECT requester, chat, max(created_at) FROM runs WHERE origin LIKE '%"private": false%' GROUP BY requester, chat;
-- The platform is what comes before the colon. The two databases share no function that finds a character.
INSERT INTO shared_chats (chat, platform, at)
SELECT chat, substr(chat, 1, length(chat) - length(ltrim(chat, 'abcdefghijklmnopqrstuvwxyz0123456789_'))), max(at)
FROM chat_visitors GROUP BY chat;

-- The latest reminder that someone asked for, about each thing that a run has waited for.
CREATE TABLE reminders (
    run_id     INTEGER NOT NULL REFERENCES runs,
    subject    TEXT NOT NULL,
    at         REAL NOT NULL,
    people     TEXT NOT NULL,
    request_id TEXT NOT NULL,
    PRIMARY KEY (run_id, subject)
);

-- Estimates. `timed_as` is set when a run completes, and groups it with the runs that it can be compared with.
ALTER TABLE runs ADD COLUMN worked REAL NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN on_timer INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN timing TEXT;
ALTER TABLE runs ADD COLUMN timed_as TEXT;
CREATE INDEX runs_timed ON runs (timed_as, state_since) WHERE timed_as IS NOT NULL;
-- Format 1 timed nothing. But a run that waited for nobody and was never held up was at work from start to end.
UPDATE runs SET timing = '{"whole":false}' WHERE state <> 'completed' AND state <> 'closed';
UPDATE runs SET timed_as = task, worked = state_since - created_at
    WHERE id IN (
        SELECT id FROM (
            SELECT id, row_number() OVER (PARTITION BY task ORDER BY id DESC) AS age FROM runs
            WHERE state = 'completed' AND reporter IS NULL AND forked_from IS NULL) AS latest
        WHERE age <= 20)
    AND NOT EXISTS (SELECT 1 FROM events WHERE run_id = runs.id AND kind IN (
        'asked', 'review_asked', 'awaiting_signal', 'queued_for', 'blocked', 'failed', 'stopped', 'held', 'restarted',
        'rewound'));
-- When a card's estimate may have changed although its run has recorded nothing.
ALTER TABLE cards ADD COLUMN refresh_at REAL;
CREATE INDEX cards_to_refresh ON cards (refresh_at) WHERE refresh_at IS NOT NULL;

-- Search. tables/search_index.py says what an entry holds, and when it is written. Every run starts as `unindexed`,
-- those of format 1 too, and the store that applies this migration indexes them before it is used.
ALTER TABLE runs ADD COLUMN unindexed INTEGER NOT NULL DEFAULT 1;
CREATE INDEX runs_unindexed ON runs (id) WHERE unindexed = 1;
CREATE TABLE search_entries (
    id    INTEGER PRIMARY KEY,
    terms TEXT NOT NULL
);
-- PostgreSQL has a GIN index in place of this table and its triggers.
CREATE VIRTUAL TABLE search_index USING fts5 (
    terms, content = search_entries, content_rowid = id, tokenize = "ascii tokenchars '_'", detail = none, columnsize = 0
);
CREATE TRIGGER search_index_insert AFTER INSERT ON search_entries
BEGIN
    INSERT INTO search_index (rowid, terms) VALUES (new.id, new.terms);
END;
CREATE TRIGGER search_index_update AFTER UPDATE ON search_entries
BEGIN
    INSERT INTO search_index (search_index, rowid, terms) VALUES ('delete', old.id, old.terms);
    INSERT INTO search_index (rowid, terms) VALUES (new.id, new.terms);
END;
CREATE TRIGGER search_index_delete AFTER DELETE ON search_entries
BEGIN
    INSERT INTO search_index (search_index, rowid, terms) VALUES ('delete', old.id, old.terms);
END;
CREATE INDEX calls_asking ON calls (run_id, state, kind, started_at)
    WHERE state = 'waiting' AND kind = 'ask' AND answer IS NULL;

-- Delivery by urgency. The numbers are those of `Urgency` in records/chats.py.
ALTER TABLE outbox ADD COLUMN urgency INTEGER NOT NULL DEFAULT 4;
ALTER TABLE outbox ADD COLUMN kind TEXT;
ALTER TABLE outbox ADD COLUMN covers TEXT NOT NULL DEFAULT '[]';
UPDATE outbox SET urgency = CASE
    WHEN purpose = 'reply' THEN 0
    WHEN purpose = 'card' THEN 3
    WHEN purpose <> 'notice' THEN 10
    WHEN run_id IS NULL OR question_id IS NOT NULL OR under IS NOT NULL THEN 2
    ELSE 4 END;
CREATE INDEX outbox_by_urgency ON outbox (chat, urgency, id);
CREATE INDEX outbox_by_run ON outbox (run_id, chat, id);
CREATE INDEX outbox_by_question ON outbox (question_id, chat) WHERE question_id IS NOT NULL;
CREATE INDEX outbox_begun ON outbox (chat, id) WHERE attempted_at IS NOT NULL OR parts_sent > 0 OR covers <> '[]';

-- A stop of many runs at once, until each of them has been reported as stopped.
CREATE TABLE bulk_stops (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    actor       TEXT NOT NULL,
    origin      TEXT,
    at          REAL NOT NULL,
    after_event INTEGER NOT NULL,
    reports     INTEGER NOT NULL DEFAULT 0,
    reported_at REAL
);
CREATE TABLE bulk_stop_runs (
    stop_id    INTEGER NOT NULL REFERENCES bulk_stops,
    run_id     INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    is_grouped INTEGER NOT NULL,
    has_ended  INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (stop_id, run_id)
);
CREATE INDEX bulk_stop_runs_by_run ON bulk_stop_runs (run_id);

-- A form that is being filled in. It takes over the comments that `drafts` held.
-- `repeats` may name a run that has since been removed. `number` orders one person's forms in a chat by their last step.
CREATE TABLE forms (
    id        TEXT NOT NULL PRIMARY KEY,
    chat      TEXT NOT NULL,
    thread    TEXT NOT NULL,
    person    TEXT NOT NULL,
    language  TEXT NOT NULL,
    verb      TEXT NOT NULL,
    subject   TEXT NOT NULL,
    given     TEXT NOT NULL,
    repeats   INTEGER,
    state     TEXT NOT NULL,
    asking    TEXT NOT NULL,
    number    INTEGER NOT NULL,
    at        REAL NOT NULL
);
CREATE INDEX forms_by_person ON forms (chat, person, number);
CREATE INDEX forms_by_age ON forms (at);
INSERT INTO forms (id, chat, thread, person, language, verb, subject, given, state, asking, number, at)
    SELECT chat || '/' || person, chat, '', person, '', verb, review, '{}', 'asking', 'comment', 1, at FROM drafts;
DROP TABLE drafts;

-- What the latest question in a conversation asked, so that "and yesterday?" can be read.
ALTER TABLE conversations ADD COLUMN last_inquiry TEXT;

-- People's names and time zones. A changed entry is written anew, so that other processes can tell by the id.
CREATE TABLE directory (
    id               INTEGER PRIMARY KEY AUTOINCREMENT,
    person           TEXT NOT NULL UNIQUE,
    name             TEXT NOT NULL,
    name_in_messages TEXT NOT NULL,
    zone             TEXT NOT NULL,
    has_held_a_role  INTEGER NOT NULL,
    seen_at          REAL NOT NULL,
    looked_up_at     REAL
);

-- The fields of `Outgoing` in records/chats.py say what these are.
ALTER TABLE outbox ADD COLUMN ref TEXT NOT NULL DEFAULT '';
ALTER TABLE outbox ADD COLUMN after_event INTEGER;
UPDATE outbox SET after_event = (SELECT max(id) FROM events);
ALTER TABLE outbox ADD COLUMN unless_in TEXT NOT NULL DEFAULT '';
CREATE INDEX outbox_conditional ON outbox (chat, unless_in) WHERE unless_in <> '';

-- Posted messages whose buttons have yet to be settled, with a row for each run or account that they act on.
CREATE TABLE open_cards (
    chat        TEXT NOT NULL,
    ref         TEXT NOT NULL,
    subject     TEXT NOT NULL,
    run_id      INTEGER REFERENCES runs,
    thread      TEXT NOT NULL,
    after_event INTEGER NOT NULL,
    language    TEXT NOT NULL,
    payload     TEXT NOT NULL,
    at          REAL NOT NULL,
    PRIMARY KEY (chat, ref, subject)
);
CREATE INDEX open_cards_by_subject ON open_cards (run_id, subject, chat);

-- A review may escalate to a second role, and its reviewers may edit some of its fields.
ALTER TABLE reviews ADD COLUMN escalate_to TEXT NOT NULL DEFAULT '';
ALTER TABLE reviews ADD COLUMN escalate_at REAL;
ALTER TABLE reviews ADD COLUMN escalated INTEGER NOT NULL DEFAULT 0;
ALTER TABLE reviews ADD COLUMN editable TEXT NOT NULL DEFAULT '{}';
ALTER TABLE reviews ADD COLUMN edit TEXT;
CREATE INDEX reviews_open_by_second_role ON reviews (escalate_to, question_id) WHERE state = 'open' AND escalated = 1;

-- For a run that has been retitled: the goal that its inputs gave it, and its earlier titles, which are still searched.
ALTER TABLE run_data ADD COLUMN first_goal TEXT;
ALTER TABLE run_data ADD COLUMN former_goals TEXT NOT NULL DEFAULT '';

-- A guest's run has this in place of `origin`, and a post for a guest's chat is marked.
ALTER TABLE runs ADD COLUMN guest_origin TEXT;
ALTER TABLE outbox ADD COLUMN to_guest INTEGER NOT NULL DEFAULT 0;

-- A run's conversation is a few of its events. With IN in place of OR, SQLite would take longer over every insert.
CREATE INDEX events_in_conversation ON events (run_id, id)
    WHERE kind = 'said' OR kind = 'asked' OR kind = 'answered' OR kind = 'answer_invalid' OR kind = 'told'
    OR kind = 'takeover_asked' OR kind = 'passed_on' OR kind = 'noted' OR kind = 'handed_back'
    OR kind = 'delivered' OR kind = 'undelivered';

-- Limits on guests. A blocked guest is told so once, when they next write.
CREATE INDEX runs_open_of_guests ON runs (requester, task)
    WHERE guest_origin IS NOT NULL AND state <> 'completed' AND state <> 'closed';
CREATE TABLE blocked_guests (
    account   TEXT PRIMARY KEY,
    change_id INTEGER NOT NULL,
    told      INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE guest_chats (
    chat    TEXT PRIMARY KEY,
    guest   TEXT NOT NULL,
    seen_at REAL NOT NULL
);
CREATE INDEX guest_chats_by_age ON guest_chats (seen_at);

-- Guests' runs are dispatched, and their notices relayed, apart from those of staff.
DROP INDEX runs_due;
DROP INDEX runs_due_unqueued;
CREATE INDEX runs_due_in_turn ON runs ((guest_origin IS NOT NULL), wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX runs_unqueued_in_turn ON runs ((guest_origin IS NOT NULL), wake_at)
    WHERE wake_at IS NOT NULL AND state <> 'queued';
ALTER TABLE notices ADD COLUMN of_guest INTEGER NOT NULL DEFAULT 0;
CREATE INDEX notices_in_turn ON notices (of_guest, event_id) WHERE event_id IS NOT NULL;
CREATE INDEX notices_of_guests ON notices (run_id, event_id) WHERE of_guest = 1;

-- Whose private chat it is, so that nothing for staff is posted there if they become a guest.
ALTER TABLE conversations ADD COLUMN person TEXT NOT NULL DEFAULT '';
CREATE INDEX private_conversations ON conversations (chat) WHERE person <> '';

-- A post that takes an operator's message to a requester is followed until it is delivered.
ALTER TABLE outbox ADD COLUMN delivers INTEGER;
ALTER TABLE outbox ADD COLUMN undelivered TEXT;
CREATE INDEX outbox_followed ON outbox (delivers)
    WHERE delivers IS NOT NULL AND (undelivered IS NULL OR undelivered = 'late');

-- With `live` as its first column, the planner prefers it to reading every live run.
DROP INDEX runs_with_operators;
CREATE INDEX runs_with_operators ON runs (live, id) WHERE hold IS NOT NULL AND live = 1;

-- The operators' queue. These three columns are copies of fields of `hold`, and are null while a run has none.
ALTER TABLE runs ADD COLUMN owner TEXT;
ALTER TABLE runs ADD COLUMN unanswered_since REAL;
ALTER TABLE runs ADD COLUMN escalated_to TEXT;
UPDATE runs SET owner = json_extract(hold, '$.owner'), escalated_to = '' WHERE hold IS NOT NULL;
CREATE INDEX runs_by_owner ON runs (state, owner, state_since, id, unanswered_since, escalated_to)
    WHERE owner IS NOT NULL;

-- How many takeovers were claimed, or resolved, within each number of seconds.
CREATE TABLE takeover_times (
    measure TEXT NOT NULL,
    bucket  INTEGER NOT NULL,
    count   INTEGER NOT NULL,
    seconds REAL NOT NULL,
    PRIMARY KEY (measure, bucket)
);

-- How many reminders, and how many escalations, of unclaimed runs have fallen due since the present period began.
CREATE TABLE takeover_calls (
    kind  TEXT NOT NULL PRIMARY KEY,
    since REAL NOT NULL,
    count INTEGER NOT NULL
);

-- The packages of guests' runs may wait long in a busy channel. The number is that of `Urgency.GUEST_NEWS`.
CREATE INDEX outbox_packages_of_guests ON outbox (chat, run_id) WHERE kind = 'held' AND urgency = 7;
CREATE INDEX links_by_time ON links (chat, at);

-- What waits for staff is found without reading the questions that wait for guests.
CREATE INDEX runs_going ON runs ((guest_origin IS NULL), state, id) WHERE state IN ('queued', 'running', 'waiting');
CREATE INDEX calls_asking_a_role ON calls (run_id)
    WHERE state || '' = 'waiting' AND kind = 'ask' AND answer IS NULL AND detail NOT LIKE '%"by": "requester"%';

-- Who was refused what. `digest` covers the fields in which the attempts of one row are equal, and `requests` has
-- short digests of the latest of them. A row may outlast its run, so `run_id` is no reference.
CREATE TABLE refusals (
    is_member  INTEGER NOT NULL,
    number     INTEGER NOT NULL,
    day        INTEGER NOT NULL,
    digest     TEXT NOT NULL,
    first_at   REAL NOT NULL,
    last_at    REAL NOT NULL,
    attempts   INTEGER NOT NULL,
    requests   TEXT NOT NULL,
    person     TEXT NOT NULL,
    name       TEXT NOT NULL,
    acting_for TEXT NOT NULL,
    way        TEXT NOT NULL,
    place      TEXT NOT NULL,
    tried      TEXT NOT NULL,
    task       TEXT NOT NULL,
    run_id     INTEGER NOT NULL,
    grounds    TEXT NOT NULL,
    role       TEXT NOT NULL,
    PRIMARY KEY (is_member, number)
);
CREATE UNIQUE INDEX refusals_by_day ON refusals (day, person, way, digest);
CREATE INDEX refusals_on_runs ON refusals (run_id, is_member, number) WHERE run_id <> 0;

-- What shows which of a person's messages are parts of one send. It holds no words, and outlasts the payload.
ALTER TABLE inbox ADD COLUMN sender TEXT NOT NULL DEFAULT '';
ALTER TABLE inbox ADD COLUMN trace TEXT;
CREATE INDEX inbox_traces ON inbox (chat, sender, id) WHERE trace IS NOT NULL;

-- What is done about posts that a platform refuses. A failure outlasts its run, so `run_id` is no foreign key.
ALTER TABLE outbox ADD COLUMN fallbacks TEXT NOT NULL DEFAULT '[]';
ALTER TABLE links ADD COLUMN after_event INTEGER;
CREATE TABLE failed_posts (
    chat     TEXT NOT NULL,
    obstacle TEXT NOT NULL,
    code     TEXT NOT NULL,
    run_id   INTEGER,
    count    INTEGER NOT NULL,
    last_at  REAL NOT NULL,
    told_at  REAL,
    PRIMARY KEY (chat, obstacle)
);
CREATE INDEX failed_posts_by_time ON failed_posts (last_at);
CREATE INDEX failed_posts_told ON failed_posts (told_at) WHERE told_at IS NOT NULL;

-- The present id of each chat that has had another.
CREATE TABLE moved_chats (
    was            TEXT PRIMARY KEY,
    chat           TEXT NOT NULL,
    keeps_messages INTEGER NOT NULL
);

-- What a post about several runs says of each, so that a private copy can hold only its reader's.
ALTER TABLE outbox ADD COLUMN sections TEXT NOT NULL DEFAULT '[]';

-- The runs that were in a worker process when it died or froze. records/suspects.py says what the columns are.
CREATE TABLE suspects (
    run_id     INTEGER NOT NULL PRIMARY KEY REFERENCES runs,
    group_id   INTEGER NOT NULL,
    steps_used INTEGER NOT NULL,
    faults     INTEGER NOT NULL,
    strikes    INTEGER NOT NULL
);
-- In a cluster, the worker process to which Temporal last gave the run.
ALTER TABLE runs ADD COLUMN worker TEXT;

-- Undo. records/actions.py and records/runs.py say what the columns are.
ALTER TABLE runs ADD COLUMN undo TEXT;
ALTER TABLE actions ADD COLUMN undo TEXT NOT NULL DEFAULT '';
ALTER TABLE actions ADD COLUMN reverses TEXT NOT NULL DEFAULT '';
ALTER TABLE actions ADD COLUMN review_roles TEXT NOT NULL DEFAULT '[]';
ALTER TABLE actions ADD COLUMN versions_after TEXT NOT NULL DEFAULT '{}';
CREATE INDEX actions_with_undo ON actions (run_id, undo, number) WHERE undo <> '';

-- Events from outside. A topic is the digest of a name and a key, and is also the digest of each wait for them.
CREATE TABLE published_events (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    topic      TEXT NOT NULL,
    value      TEXT NOT NULL,
    actor      TEXT NOT NULL,
    at         REAL NOT NULL,
    request_id TEXT UNIQUE,
    body_id    TEXT UNIQUE
);
CREATE INDEX published_events_by_topic ON published_events (topic, id);
CREATE INDEX published_events_by_time ON published_events (at);
CREATE INDEX calls_awaiting_events ON calls (digest) WHERE kind = 'wait_for' AND state = 'waiting' AND digest <> '';
-- Which wait has which event. A row outlasts its round, so that the next one does not get the event again.
CREATE TABLE taken_events (
    run_id     INTEGER NOT NULL REFERENCES runs,
    round      INTEGER NOT NULL,
    name       TEXT NOT NULL,
    occurrence INTEGER NOT NULL,
    topic      TEXT NOT NULL,
    event_id   INTEGER NOT NULL REFERENCES published_events,
    PRIMARY KEY (run_id, round, name, occurrence)
);
CREATE UNIQUE INDEX taken_events_once ON taken_events (run_id, name, topic, event_id);
CREATE INDEX taken_events_by_event ON taken_events (event_id);
