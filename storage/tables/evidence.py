"""The `evidence` table: the verdicts of a run's checks, and what a script has reported."""

from handrail.storage.records.evidence import EvidenceRecord
from handrail.storage.tables import search_index
from handrail.storage.transaction import Table, Tx

_evidence = Table("evidence", EvidenceRecord, json_columns=("value",))


def add(tx: Tx, run_id: int, name: str, occurrence: int, *, holds: bool, value_json: str | None, at: float) -> None:
    _evidence.insert(tx, run_id=run_id, name=name, occurrence=occurrence, holds=int(holds), value=value_json, at=at)


def add_reported(tx: Tx, run_id: int, name: str, value_json: str, at: float) -> None:
    _evidence.insert(tx, run_id=run_id, name=name, holds=1, reported=1, value=value_json, at=at)
    search_index.mark_changed(tx, run_id)


def latest(tx: Tx, run_id: int, limit: int) -> list[EvidenceRecord]:
    return _evidence.select(tx, "WHERE run_id = ? AND superseded = 0 ORDER BY id DESC LIMIT ?", run_id, limit)[::-1]


def supersede_detached(tx: Tx, run_id: int) -> None:
    """Marks as superseded the evidence whose calls have just left the replay log."""
    tied = "calls.run_id = evidence.run_id AND calls.name = evidence.name AND calls.occurrence = evidence.occurrence"
    detached = f"run_id = ? AND occurrence IS NOT NULL AND NOT EXISTS (SELECT 1 FROM calls WHERE {tied})"
    _evidence.update(tx, detached, run_id, occurrence=None, superseded=1)


def end_round(tx: Tx, run_id: int) -> None:
    _evidence.update(tx, "run_id = ? AND occurrence IS NOT NULL", run_id, occurrence=None)


def copy_run(tx: Tx, source: int, target: int) -> None:
    _evidence.copy_run(tx, source, target, "occurrence", "superseded")
