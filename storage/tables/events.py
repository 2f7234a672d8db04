from typing import Any

from handrail.storage.records import Event, EventKind
from handrail.storage.transaction import Table, Tx

_events = Table("events", Event, json_columns=("detail",))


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
    return _events.insert(
        tx, run_id=run_id, at=at, kind=kind, name=name, occurrence=occurrence, actor=actor, detail=detail or {}
    )


def find(tx: Tx, event_id: int) -> Event | None:
    return _events.first(tx, "WHERE id = ?", event_id)


def latest(tx: Tx, run_id: int, limit: int, before: int | None = None) -> list[Event]:
    """Oldest first."""
    return _events.select(tx, "WHERE run_id = ? AND id < ? ORDER BY id DESC LIMIT ?", run_id, before or 2**62, limit)[
        ::-1
    ]


def after(tx: Tx, run_id: int, event_id: int, limit: int) -> list[Event]:
    return _events.select(tx, "WHERE run_id = ? AND id > ? ORDER BY id LIMIT ?", run_id, event_id, limit)
