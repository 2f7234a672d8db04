"""Signals, and answers, that no call has taken yet."""

import json
from math import inf
from typing import Any

from pydantic import BaseModel

from handrail.storage.transaction import Table, Tx


class Kept(BaseModel):
    id: int
    name: str
    given: dict[str, Any]
    at: float


_signals = Table("signals", Kept, json_columns=("given",))


def add(tx: Tx, run_id: int, name: str, given: dict[str, Any]) -> None:
    _signals.insert(tx, run_id=run_id, name=name, given=given, at=given["at"])


def take(tx: Tx, run_id: int, name: str, before: float | None) -> dict[str, Any] | None:
    """Removes and returns the oldest signal of that name, if it arrived before that time."""
    oldest = "SELECT id FROM signals WHERE run_id = ? AND name = ? AND at < ? ORDER BY at, id LIMIT 1"
    given = tx.value(f"DELETE FROM signals WHERE id = ({oldest}) RETURNING given", run_id, name, before or inf)
    return json.loads(given) if given else None


def of_run(tx: Tx, run_id: int, limit: int) -> list[Kept]:
    return _signals.select(tx, "WHERE run_id = ? ORDER BY at, id LIMIT ?", run_id, limit)


def names(tx: Tx, run_id: int, limit: int) -> list[str]:
    return tx.column("SELECT DISTINCT name FROM signals WHERE run_id = ? ORDER BY name LIMIT ?", run_id, limit)


def update(tx: Tx, kept: Kept, given: dict[str, Any]) -> None:
    _signals.update(tx, "id = ?", kept.id, given=given)


def remove(tx: Tx, kept: Kept) -> None:
    tx.execute("DELETE FROM signals WHERE id = ?", kept.id)


def copy_run(tx: Tx, source: int, target: int) -> None:
    copied = "SELECT ?, name, given, at FROM signals WHERE run_id = ? ORDER BY id"
    tx.execute(f"INSERT INTO signals (run_id, name, given, at) {copied}", target, source)
