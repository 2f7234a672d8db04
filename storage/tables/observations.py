from handrail.storage.outside_records import Observation
from handrail.storage.transaction import Table, Tx

SEARCHED = 20

_observations = Table("observations", Observation, json_columns=("version", "expected"))
_LATEST = "id = (SELECT max(id) FROM observations WHERE run_id = ? AND name = ?)"


def note(tx: Tx, run_id: int, name: str, *, version: str, expected: str, value: str, at: float) -> None:
    """The three are JSON. Reading the same version again only moves the time at which it was last read."""
    unchanged = f"{_LATEST} AND version = ? AND expected = ? AND changed_by = ''"
    if not _observations.update(tx, unchanged, run_id, name, version, expected, read_at=at):
        _observations.insert(
            tx, run_id=run_id, name=name, version=version, expected=expected, value=value, at=at, read_at=at
        )


def mark_changed(tx: Tx, run_id: int, name: str, action: str) -> None:
    _observations.update(tx, _LATEST, run_id, name, changed_by=action)


def latest(tx: Tx, run_id: int, limit: int) -> list[Observation]:
    """What was last read of each of the objects that were last observed. Oldest first."""
    found: dict[str, Observation] = {}
    for observation in _observations.select(tx, "WHERE run_id = ? ORDER BY id DESC LIMIT ?", run_id, SEARCHED):
        found.setdefault(observation.name, observation)
    return list(found.values())[:limit][::-1]


def copy_run(tx: Tx, source: int, target: int) -> None:
    _observations.copy_run(tx, source, target, "value")
