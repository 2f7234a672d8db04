"""The `observations` table: each version of an outside object that a run has read."""

import json

from handrail.storage.records.observations import Observation
from handrail.storage.secrets import for_people
from handrail.storage.transaction import Table, Tx

SEARCHED = 200
SHOWN_CHARACTERS = 500

_observations = Table("observations", Observation)
_LATEST = "id = (SELECT max(id) FROM observations WHERE run_id = ? AND name = ?)"


def note(tx: Tx, run_id: int, name: str, *, version: str, expected: str, value: str, at: float) -> None:
    """Records a reading, given as JSON. Reading the same version again only brings its row up to date."""
    unchanged = f"{_LATEST} AND version = ? AND expected = ? AND changed_by = ''"
    if not _observations.update(tx, unchanged, run_id, name, version, expected, value=value, read_at=at):
        _observations.insert(
            tx, run_id=run_id, name=name, version=version, expected=expected, value=value, at=at, read_at=at
        )


def mark_changed(tx: Tx, run_id: int, name: str, action: str) -> None:
    _observations.update(tx, _LATEST, run_id, name, changed_by=action)


def latest(tx: Tx, run_id: int, limit: int) -> list[Observation]:
    """Returns the last reading of each of the most recently observed objects, oldest first."""
    rows = f"SELECT id, name FROM observations WHERE run_id = ? ORDER BY id DESC LIMIT {SEARCHED}"
    ids = f"SELECT max(id) FROM ({rows}) AS recent GROUP BY name ORDER BY 1 DESC LIMIT ?"
    columns = f"name, version, expected, at, read_at, changed_by, substr(value, 1, {SHOWN_CHARACTERS + 1})"
    found = tx.rows(f"SELECT {columns} FROM observations WHERE id IN ({ids}) ORDER BY id", run_id, limit)
    return [_shown(*row) for row in found]


def _shown(name: str, version: str, expected: str, at: float, read_at: float, by: str, value: str) -> Observation:
    versions = {"version": json.loads(version), "expected": json.loads(expected)}
    shown = json.loads(for_people(value)) if len(value) <= SHOWN_CHARACTERS else for_people(value) + "…"
    return Observation(name=name, at=at, read_at=read_at, changed_by=by, value=shown, **versions)


def copy_run(tx: Tx, source: int, target: int) -> None:
    _observations.copy_run(tx, source, target)
