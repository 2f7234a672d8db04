import json
from math import inf
from typing import Any

from handrail.storage.transaction import Tx


def add(tx: Tx, run_id: int, name: str, given: dict[str, Any]) -> None:
    tx.execute("INSERT INTO signals (run_id, name, given, at) VALUES (?, ?, ?, ?)", run_id, name, given, given["at"])


def take(tx: Tx, run_id: int, name: str, before: float | None) -> dict[str, Any] | None:
    """The oldest of that name, if it came before that time."""
    oldest = "SELECT min(id) FROM signals WHERE run_id = ? AND name = ? AND at < ?"
    given = tx.value(f"DELETE FROM signals WHERE id = ({oldest}) RETURNING given", run_id, name, before or inf)
    return json.loads(given) if given else None


def hand_on(tx: Tx, source: int, target: int) -> None:
    tx.execute("UPDATE signals SET run_id = ? WHERE run_id = ?", target, source)
