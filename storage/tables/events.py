"""The `events` table, which is the history of every run."""

from collections.abc import Collection, Sequence
from typing import Any

from handrail.storage.records.events import Event, EventKind
from handrail.storage.transaction import Table, Tx, encode, placeholders

_events = Table("events", Event, json_columns=("detail",))
_FIRST_ATTEMPT = {"attempt": 1}
"""The detail of nearly every step's event. Encoding it each time would cost a few percent of a step."""
_FIRST_ATTEMPT_JSON = encode(_FIRST_ATTEMPT)
_INSERT = "INSERT INTO events (run_id, kind, at, detail, name, occurrence, actor) VALUES"


def append(
    tx: Tx,
    run_id: int,
    kind: EventKind,
    at: float,
    detail: dict[str, Any] | None = None,
    *,
    name: str = "",
    occurrence: int = 0,
    actor: str = "",
) -> int:
    return append_all(tx, [as_row(run_id, kind, at, detail or {}, name, occurrence, actor)])[0]


def append_all(tx: Tx, rows: Sequence[tuple[Any, ...]]) -> list[int]:
    """Takes rows made by `as_row`, and returns their ids."""
    return [event_id for (event_id,) in tx.returning(_INSERT + " {rows} RETURNING id", rows)]


def append_from(tx: Tx, first_id: int, run_id: int, kind: EventKind, at: float, detail: dict[str, Any]) -> None:
    """Appends an event whose id, and so that of every later event, is at least `first_id`."""
    event_id = max(first_id, tx.value("SELECT coalesce(max(id), 0) + 1 FROM events"))
    _events.insert(tx, id=event_id, run_id=run_id, kind=kind, at=at, detail=detail, name="", occurrence=0, actor="")


def as_row(
    run_id: int, kind: EventKind, at: float, detail: dict[str, Any], name: str, occurrence: int, actor: str = ""
) -> tuple[Any, ...]:
    stored = _FIRST_ATTEMPT_JSON if detail == _FIRST_ATTEMPT else encode(detail) if detail else "{}"
    return run_id, kind, at, stored, encode(name), occurrence, actor and encode(actor)


def append_rows(tx: Tx, rows: Sequence[tuple[Any, ...]]) -> None:
    tx.execute_rows(_INSERT + " {rows}", rows)


def find(tx: Tx, event_id: int) -> Event | None:
    return _events.first(tx, "WHERE id = ?", event_id)


def latest(tx: Tx, run_id: int, limit: int, before: int | None = None) -> list[Event]:
    clause = "WHERE run_id = ? AND id < ? ORDER BY id DESC LIMIT ?"
    return _events.select(tx, clause, run_id, before or 2**62, limit)[::-1]


def latest_news(tx: Tx, run_id: int, limit: int) -> list[Event]:
    """Returns the latest events, oldest first, without those that only sum up or confirm the others."""
    news = "kind NOT IN ('checkpoint', 'package_sent', 'delivered')"
    return _events.select(tx, f"WHERE run_id = ? AND {news} ORDER BY id DESC LIMIT ?", run_id, limit)[::-1]


def after(tx: Tx, run_id: int, event_id: int, limit: int) -> list[Event]:
    return _events.select(tx, "WHERE run_id = ? AND id > ? ORDER BY id LIMIT ?", run_id, event_id, limit)


def last_of_kind(tx: Tx, run_id: int, kind: EventKind, before: int = 2**62) -> Event:
    clause = "WHERE run_id = ? AND kind = ? AND id < ? ORDER BY id DESC LIMIT 1"
    [event] = _events.select(tx, clause, run_id, kind, before)
    return event


def first_after(tx: Tx, run_id: int, kind: EventKind, event_id: int) -> Event | None:
    return _events.first(tx, "WHERE run_id = ? AND kind = ? AND id > ? ORDER BY id", run_id, kind, event_id)


def of_kinds_after(tx: Tx, run_id: int, kinds: Collection[EventKind], event_id: int, limit: int = 50) -> list[Event]:
    clause = f"WHERE run_id = ? AND id > ? AND kind IN ({placeholders(kinds)}) ORDER BY id LIMIT ?"
    return _events.select(tx, clause, run_id, event_id, *kinds, limit)


def latest_of_kinds(tx: Tx, run_id: int, kinds: Collection[EventKind], limit: int, before: int = 2**62) -> list[Event]:
    """Returns the newest first."""
    clause = f"WHERE run_id = ? AND id < ? AND kind IN ({placeholders(kinds)}) ORDER BY id DESC LIMIT ?"
    return _events.select(tx, clause, run_id, before, *kinds, limit)


def lost_calls(tx: Tx, run_id: int, limit: int) -> list[str]:
    """Returns the names of the latest calls that were under way on a worker which fell silent."""
    cut_off = "kind IN ('attempt_cut_off', 'action_unknown') AND detail LIKE '%\"by\": \"lost\"%'"
    names = tx.column(f"SELECT name FROM events WHERE run_id = ? AND {cut_off} ORDER BY id DESC LIMIT ?", run_id, limit)
    return list(dict.fromkeys(names))


def about_reviews(tx: Tx, kinds: Sequence[EventKind], since: float) -> list[Event]:
    clause = f"WHERE run_id IN (SELECT run_id FROM reviews) AND kind IN ({placeholders(kinds)}) AND at >= ? ORDER BY id"
    return _events.select(tx, clause, *kinds, since)
