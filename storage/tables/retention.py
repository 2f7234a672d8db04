"""Removes old records, one batch in each transaction."""

import re

from handrail.storage.tables import search_index
from handrail.storage.transaction import Tx, placeholders

# Each table comes before those that it refers to.
_OF_A_RUN = (
    "links",
    "cards",
    "open_cards",
    "followers",
    "reminders",
    "suspects",
    "notices",
    "requests",
    "audiences",
    "report_keys",
    "messages",
    "signals",
    "taken_events",
    "places",
    "reviews",
    "calls",
    "actions",
    "evidence",
    "artifacts",
    "observations",
    "events",
    "run_data",
)
_MAY_NAME_A_FILE = {
    "run_data": "input || coalesce(result, '')",
    "calls": "coalesce(outcome, '') || coalesce(answer, '') || coalesce(detail, '')",
    "actions": "receipt",
    "reviews": "content",
    "signals": "given",
    "published_events": "value",
    "events": "detail",
    "evidence": "value",
    "observations": "value",
    "schedules": "result",
    "outbox": "payload",
    "forms": "given",
}
_STILL_NEEDED = """
    EXISTS (SELECT 1 FROM actions WHERE run_id = runs.id AND number IS NULL AND state = 'unknown')
    OR id IN (SELECT run_id FROM schedules WHERE run_id IS NOT NULL)
    OR id IN (SELECT run_id FROM outbox WHERE run_id IS NOT NULL)
    OR id IN (SELECT run_id FROM followers WHERE due_at IS NOT NULL)
    OR id IN (SELECT run_id FROM notices WHERE event_id IS NOT NULL)
"""


def runs_ended_before(tx: Tx, moment: float, limit: int, *, of_guests: bool = False) -> int:
    """Deletes staff's or guests' old runs that are completed or closed, and returns how many.

    A run and its forks go together, since each holds actions that the others must not repeat.
    """
    removable = f"live = 0 AND state_since < ? AND state || '' IN ('completed', 'closed') AND NOT ({_STILL_NEEDED})"
    whose = f"guest_origin IS {'NOT NULL' if of_guests else 'NULL'}"
    families = f"""WITH RECURSIVE
        kept (id) AS (
            SELECT forked_from FROM runs WHERE forked_from IS NOT NULL AND NOT ({removable})
            UNION SELECT forked_from FROM runs JOIN kept USING (id) WHERE forked_from IS NOT NULL),
        firsts AS (
            SELECT id FROM runs WHERE {removable} AND {whose} AND forked_from IS NULL
            AND id NOT IN (SELECT id FROM kept) LIMIT ?),
        going (id) AS (SELECT id FROM firsts UNION SELECT runs.id FROM runs JOIN going ON forked_from = going.id)
        SELECT id FROM going"""
    if ids := tx.column(families, moment, moment, limit):
        among = f"IN ({placeholders(ids)})"
        tx.execute(
            f"UPDATE reviews SET previous = NULL WHERE previous IN (SELECT id FROM reviews WHERE run_id {among})", *ids
        )
        search_index.remove(tx, ids)
        for table in _OF_A_RUN:
            tx.execute(f"DELETE FROM {table} WHERE run_id {among}", *ids)
        tx.execute(f"DELETE FROM runs WHERE id {among}", *ids)
    return len(ids)


def messages_handled_before(tx: Tx, moment: float, limit: int) -> int:
    """Deletes old handled messages. Ids are in order of arrival, so only the first few need looking at."""
    oldest = "SELECT id FROM inbox WHERE payload IS NULL ORDER BY id LIMIT ?"
    return tx.execute(f"DELETE FROM inbox WHERE id IN ({oldest}) AND received_at < ?", limit, moment)


def digests_in_use(tx: Tx) -> set[str]:
    """Returns every SHA-256 that may name a stored file. It scans whole tables, so it is slow."""
    found = set(tx.column("SELECT sha256 FROM artifacts"))
    for table, text in _MAY_NAME_A_FILE.items():
        for row in tx.column(f"SELECT {text} FROM {table} WHERE {text} LIKE '%sha256%'"):
            found.update(re.findall("[0-9a-f]{64}", row))
    return found
