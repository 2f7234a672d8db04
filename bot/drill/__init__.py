"""`handrail drill`: a rehearsal of a stop and a takeover, with a task that changes nothing."""
