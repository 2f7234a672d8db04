"""Events from outside, the waits that are open for them, and which wait has taken which.

An event's `topic` is the digest of its name and key. A wait for it has the same digest in the replay log.
"""

from math import inf

from pydantic import BaseModel

from handrail.storage.records.calls import CallRecord
from handrail.storage.transaction import Notification, Table, Tx, placeholders

KEPT_DAYS = 7
KEPT_FOR = KEPT_DAYS * 86_400
LOOKED_BACK = 100
"""A wait that is cancelled gives its event back. It is sought only among so many of the latest that were taken."""

_IS_OPEN = "kind = 'wait_for' AND state = 'waiting' AND digest <> ''"
_THIS_ROUND = "run_id = ? AND round = (SELECT round FROM runs WHERE id = ?)"
_BY_THE_CALL = f"{_THIS_ROUND} AND name = ? AND occurrence = ?"


class PublishedEvent(BaseModel):
    id: int
    value: str
    """JSON."""
    actor: str
    at: float


_events = Table("published_events", PublishedEvent)


def add(tx: Tx, topic: str, value: str, actor: str, at: float, request_id: str | None, body_id: str | None) -> bool:
    """Returns False, and stores nothing, if an event has either of those ids already."""
    columns = "(topic, value, actor, at, request_id, body_id) VALUES (?, ?, ?, ?, ?, ?)"
    values = (topic, value, actor, at, request_id, body_id)
    return tx.execute(f"INSERT INTO published_events {columns} ON CONFLICT DO NOTHING", *values) > 0


def wake_waits(tx: Tx, topic: str, now: float) -> int:
    """Notes on each open wait that an event has come, and makes its run due. Returns the number of those waits.

    It takes two statements however many they are. A halted run finds the note when it next goes on.
    """
    not_due = "coalesce(wake_at, ?) > ?"
    waits, which = f"{_IS_OPEN} AND digest = ? AND answer IS NULL AND {not_due}", (topic, inf, now)
    their_runs = f"id IN (SELECT run_id FROM calls WHERE {waits}) AND state || '' IN ('running', 'waiting')"
    if tx.execute(f"UPDATE runs SET wake_at = ? WHERE {their_runs} AND {not_due}", now, *which, inf, now):
        tx.notify(Notification.WAKE)
    return tx.execute(f"UPDATE calls SET answer = ? WHERE {waits}", {"at": now}, *which)


def next_for(tx: Tx, call: CallRecord) -> PublishedEvent | None:
    """Returns the oldest event that is in time for this wait, and that no wait of that name in its run has taken."""
    taken, whose = (
        "FROM taken_events WHERE run_id = ? AND name = ? AND topic = ?",
        (call.run_id, call.name, call.digest),
    )
    oldest = f"SELECT event_id {taken} ORDER BY event_id DESC LIMIT 1 OFFSET {LOOKED_BACK}"
    untaken = f"id > coalesce(({oldest}), 0) AND NOT EXISTS (SELECT 1 {taken} AND event_id = published_events.id)"
    in_time = (call.started_at - KEPT_FOR, call.wake_at or inf)
    clause = f"WHERE topic = ? AND at + 0 >= ? AND at + 0 < ? AND {untaken} ORDER BY id"
    return _events.first(tx, clause, call.digest, *in_time, *whose, *whose)


def taken_by(tx: Tx, call: CallRecord) -> PublishedEvent | None:
    return _events.first(tx, f"WHERE id = (SELECT event_id FROM taken_events WHERE {_BY_THE_CALL})", *_key_of(call))


def take(tx: Tx, call: CallRecord, event: PublishedEvent) -> None:
    row = "VALUES (?, (SELECT round FROM runs WHERE id = ?), ?, ?, ?, ?)"
    columns = "(run_id, round, name, occurrence, topic, event_id)"
    tx.execute(f"INSERT INTO taken_events {columns} {row}", *_key_of(call), call.digest, event.id)


def give_back(tx: Tx, call: CallRecord) -> None:
    tx.execute(f"DELETE FROM taken_events WHERE {_BY_THE_CALL}", *_key_of(call))


def give_back_detached(tx: Tx, run_id: int) -> None:
    """Gives back what was taken by waits that have left the replay log. What earlier rounds took stays taken."""
    same = " AND ".join(f"calls.{column} = taken_events.{column}" for column in ("run_id", "name", "occurrence"))
    gone = f"NOT EXISTS (SELECT 1 FROM calls WHERE {same})"
    tx.execute(f"DELETE FROM taken_events WHERE {_THIS_ROUND} AND {gone}", run_id, run_id)


def copy_run(tx: Tx, source: int, target: int) -> None:
    columns = "round, name, occurrence, topic, event_id"
    copied = f"SELECT ?, {columns} FROM taken_events WHERE run_id = ?"
    tx.execute(f"INSERT INTO taken_events (run_id, {columns}) {copied}", target, source)


def remove_expired(tx: Tx, now: float, limit: int) -> int:
    """An event stays for as long as a wait that it was in time for is open, as in a run that is stopped."""
    awaited = f"SELECT 1 FROM calls WHERE {_IS_OPEN} AND digest = topic AND started_at <= at + {KEPT_FOR}"
    expired = f"SELECT id FROM published_events WHERE at < ? AND NOT EXISTS ({awaited}) ORDER BY at LIMIT ?"
    if ids := tx.column(expired, now - KEPT_FOR, limit):
        tx.execute(f"DELETE FROM taken_events WHERE event_id IN ({placeholders(ids)})", *ids)
        tx.execute(f"DELETE FROM published_events WHERE id IN ({placeholders(ids)})", *ids)
    return len(ids)


def _key_of(call: CallRecord) -> tuple[int, int, str, int]:
    return call.run_id, call.run_id, call.name, call.occurrence
