from handrail.storage.records import EvidenceRecord
from handrail.storage.transaction import Table, Tx

_evidence = Table("evidence", EvidenceRecord, json_columns=("value",))


def add(tx: Tx, run_id: int, name: str, *, holds: bool, value_json: str | None, at: float) -> None:
    _evidence.insert(tx, run_id=run_id, name=name, holds=int(holds), value=value_json, at=at)


def latest(tx: Tx, run_id: int, limit: int) -> list[EvidenceRecord]:
    """Oldest first."""
    return _evidence.select(tx, "WHERE run_id = ? ORDER BY id DESC LIMIT ?", run_id, limit)[::-1]
