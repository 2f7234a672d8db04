"""The `schedules` table: when each scheduled task fires next, and how its last run went."""

from typing import Any

from handrail.storage.records.schedules import ScheduleRecord
from handrail.storage.transaction import Table, Tx

_schedules = Table("schedules", ScheduleRecord)


def find(tx: Tx, task: str) -> ScheduleRecord | None:
    return _schedules.first(tx, "WHERE task = ?", task)


def every(tx: Tx) -> list[ScheduleRecord]:
    return _schedules.select(tx, "ORDER BY task")


def due(tx: Tx, now: float) -> list[ScheduleRecord]:
    return _schedules.select(tx, "WHERE timing <> '' AND (next_at <= ? OR queued_at IS NOT NULL) ORDER BY next_at", now)


def next_due(tx: Tx) -> tuple[float | None, bool]:
    """Returns the time of the next firing, and whether any schedule has a firing queued."""
    [(moment, queued)] = tx.rows("SELECT min(next_at), count(queued_at) FROM schedules WHERE timing <> ''")
    return moment, bool(queued)


def set_timing(tx: Tx, task: str, timing: str, next_at: float) -> None:
    """Sets when a task fires. An empty `timing` means that it has lost its schedule, but keeps its pause and result."""
    tx.execute(
        "INSERT INTO schedules (task, timing, next_at) VALUES (?, ?, ?) "
        "ON CONFLICT (task) DO UPDATE SET timing = excluded.timing, next_at = excluded.next_at, queued_at = NULL",
        task,
        timing,
        next_at,
    )


def update(tx: Tx, task: str, /, **values: Any) -> None:
    _schedules.update(tx, "task = ?", task, **values)


def result(tx: Tx, task: str) -> str | None:
    """Returns the JSON result of the schedule's last completed run."""
    found: str | None = tx.value("SELECT result FROM schedules WHERE task = ?", task)
    return found


def pause_all(tx: Tx, by: str) -> None:
    _schedules.update(tx, "paused_by = ''", paused_by=by, queued_at=None)
