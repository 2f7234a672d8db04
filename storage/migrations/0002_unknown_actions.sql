-- A run that was closed with an action in doubt stays in the lists of what waits for a person.
CREATE INDEX actions_unknown ON actions (run_id) WHERE state = 'unknown';

-- Who has asked, and in which chat, to be told how a run turns out. They hear of the events after `after_event`.
CREATE TABLE followers (
    run_id      INTEGER NOT NULL REFERENCES runs,
    chat        TEXT NOT NULL,
    person      TEXT NOT NULL,
    thread      TEXT NOT NULL,
    ref         TEXT NOT NULL,
    private     INTEGER NOT NULL,
    language    TEXT NOT NULL,
    after_event INTEGER NOT NULL,
    PRIMARY KEY (run_id, chat, person)
);
CREATE INDEX followers_by_chat ON followers (chat, person, run_id);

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
