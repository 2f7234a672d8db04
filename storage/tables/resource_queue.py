"""The queues for resources, in the `places` and `capacities` tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from handrail.storage.records.resources import QueueEntry
from handrail.storage.transaction import Table, Tx

ALL = 2**62

_queue = Table("places", QueueEntry, json_columns=("within",))
_HAS_IT = "state IN ('granted', 'held')"


def add(tx: Tx, **values: Any) -> None:
    _queue.insert(tx, state="waiting", **values)


def update(tx: Tx, entry: QueueEntry, **values: Any) -> None:
    _queue.update(tx, "id = ?", entry.id, **values)


def remove(tx: Tx, entry: QueueEntry) -> None:
    tx.execute("DELETE FROM places WHERE id = ?", entry.id)


def find(tx: Tx, run_id: int, name: str, occurrence: int) -> QueueEntry | None:
    return _queue.first(tx, "WHERE run_id = ? AND name = ? AND occurrence = ?", run_id, name, occurrence)


def of_run(tx: Tx, run_id: int, limit: int = ALL) -> list[QueueEntry]:
    return _queue.select(tx, "WHERE run_id = ? ORDER BY id LIMIT ?", run_id, limit)


def runs_among(tx: Tx, run_ids: Sequence[int]) -> list[int]:
    """Returns those of the runs that hold or await a resource, in the order given."""
    found = {run_id for (run_id,) in tx.among("SELECT run_id FROM places WHERE run_id IN ({ids})", run_ids)}
    return [run_id for run_id in run_ids if run_id in found]


def holders(tx: Tx, resource: str, limit: int = ALL) -> list[QueueEntry]:
    return _queue.select(tx, f"WHERE resource = ? AND {_HAS_IT} LIMIT ?", resource, limit)


def next_in_line(tx: Tx, resource: str) -> list[QueueEntry]:
    """Returns the first waiting entries, as many as the resource has room for."""
    capacity = tx.value("SELECT capacity FROM capacities WHERE resource = ?", resource) or 1
    room = capacity - tx.value(f"SELECT count(*) FROM places WHERE resource = ? AND {_HAS_IT}", resource)
    return _queue.select(tx, "WHERE resource = ? AND state = 'waiting' ORDER BY id LIMIT ?", resource, max(room, 0))


def number_in_line(tx: Tx, entry: QueueEntry) -> int:
    ahead = "SELECT count(*) FROM places WHERE resource = ? AND state = 'waiting' AND id <= ?"
    return int(tx.value(ahead, entry.resource, entry.id))


def waiting_while_holding(tx: Tx) -> list[QueueEntry]:
    return _queue.select(tx, "WHERE state = 'waiting' AND within <> '[]'")


def set_capacities(tx: Tx, capacities: Mapping[str, int]) -> list[str]:
    """Replaces all capacities, and returns the resources that any run is waiting for."""
    tx.execute("DELETE FROM capacities")
    tx.execute_rows("INSERT INTO capacities (resource, capacity) VALUES {rows}", list(capacities.items()))
    return tx.column("SELECT DISTINCT resource FROM places WHERE state = 'waiting'")
