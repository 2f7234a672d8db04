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
