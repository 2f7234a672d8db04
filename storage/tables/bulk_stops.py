"""The `bulk_stops` table, and the runs of each that have yet to be reported as stopped."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from handrail.storage.records.chats import BulkStop, MovedChat
from handrail.storage.records.runs import Origin, RunRecord
from handrail.storage.transaction import Table, Tx

_stops = Table("bulk_stops", BulkStop, json_columns=("origin",))

REPORTED_SINGLY = 3
"""Up to this many runs, in all or in one chat, each get a report of their own."""

_MEMBERS = "FROM bulk_stop_runs JOIN runs ON runs.id = run_id WHERE stop_id = ?"
_HAS_ENDED = """(has_ended = 1
    OR (runs.stop IS NULL AND run_id NOT IN (SELECT run_id FROM notices WHERE event_id IS NOT NULL)))"""


class Member(NamedTuple):
    run_id: int
    chat: str | None
    is_grouped: bool
    """Its own chat gets one report for all its runs, in place of this run's messages about the stop."""
    has_ended: bool
    """Its stop is over, and the notices of that have been relayed."""


class Standing(NamedTuple):
    runs: int
    ended: int
    overdue: int
    """These are shown as blocked, since something of theirs has outlasted the grace period."""


def add(tx: Tx, stopping: Sequence[RunRecord], actor: str, origin: Origin | None, now: float) -> None:
    """Call it before the first of the runs is asked to stop."""
    if len(stopping) <= REPORTED_SINGLY:
        return
    after_event = tx.value("SELECT coalesce(max(id), 0) FROM events")
    stop_id = _stops.insert(tx, actor=actor, origin=origin, at=now, after_event=after_event)
    in_chat = Counter(run.origin.chat for run in stopping if run.origin)
    rows = [
        (stop_id, run.id, int(in_chat[run.origin.chat if run.origin else ""] > REPORTED_SINGLY)) for run in stopping
    ]
    tx.execute_rows("INSERT INTO bulk_stop_runs (stop_id, run_id, is_grouped) VALUES {rows}", rows)


def unreported(tx: Tx) -> list[BulkStop]:
    return _stops.select(tx, "ORDER BY id")


def standing(tx: Tx, stop_id: int) -> Standing:
    ended = f"count(*) FILTER (WHERE {_HAS_ENDED})"
    overdue = "count(*) FILTER (WHERE has_ended = 0 AND runs.stop IS NOT NULL AND state = 'blocked')"
    return Standing(*tx.rows(f"SELECT count(*), {ended}, {overdue} {_MEMBERS}", stop_id)[0])


def members(tx: Tx, stop_id: int) -> list[Member]:
    rows = tx.rows(f"SELECT run_id, chat, is_grouped, {_HAS_ENDED} {_MEMBERS} ORDER BY run_id", stop_id)
    return [Member(run_id, chat, bool(is_grouped), bool(has_ended)) for run_id, chat, is_grouped, has_ended in rows]


def reports_for(tx: Tx, run_id: int, event_id: int, *, ends_stop: bool) -> bool:
    """Whether a bulk stop's report stands in for this event of the run's stop. It notes if the event ends that stop."""
    during = "run_id = ? AND has_ended = 0 AND (SELECT after_event FROM bulk_stops WHERE id = stop_id) < ?"
    is_grouped = tx.value(f"SELECT is_grouped FROM bulk_stop_runs WHERE {during}", run_id, event_id)
    if ends_stop and is_grouped is not None:
        tx.execute(f"UPDATE bulk_stop_runs SET has_ended = 1 WHERE {during}", run_id, event_id)
    return bool(is_grouped)


def mark_reported(tx: Tx, stop: BulkStop, ended: Sequence[int], now: float) -> bool:
    """Forgets the runs that a report gives as ended. Returns False if another process has reported since the read."""
    if _stops.first(tx, "WHERE id = ?", stop.id) != stop:
        return False
    _stops.update(tx, "id = ?", stop.id, reported_at=now, reports=stop.reports + 1)
    for run_id in ended:
        tx.execute("DELETE FROM bulk_stop_runs WHERE stop_id = ? AND run_id = ?", stop.id, run_id)
    if not tx.rows("SELECT 1 FROM bulk_stop_runs WHERE stop_id = ? LIMIT 1", stop.id):
        tx.execute("DELETE FROM bulk_stops WHERE id = ?", stop.id)
    return True


def move_chat(tx: Tx, move: MovedChat) -> None:
    for stop in unreported(tx):
        _stops.update(tx, "id = ?", stop.id, origin=move.origin(stop.origin))
