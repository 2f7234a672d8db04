-- A run that was closed with an action in doubt stays in the lists of what waits for a person.
CREATE INDEX actions_unknown ON actions (run_id) WHERE state = 'unknown';
