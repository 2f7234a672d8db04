"""The `artifacts` table: each version of each file that a run has saved."""

from handrail.storage.records.evidence import Artifact
from handrail.storage.transaction import Table, Tx

_artifacts = Table("artifacts", Artifact)


def add(tx: Tx, run_id: int, name: str, *, sha256: str, size: int, at: float) -> int:
    """Records a saved file, and returns its version number."""
    last = tx.value("SELECT max(version) FROM artifacts WHERE run_id = ? AND name = ?", run_id, name)
    version: int = (last or 0) + 1
    _artifacts.insert(tx, run_id=run_id, name=name, version=version, sha256=sha256, size=size, at=at)
    return version


def latest(tx: Tx, run_id: int, limit: int) -> list[Artifact]:
    return _artifacts.select(tx, "WHERE run_id = ? ORDER BY id DESC LIMIT ?", run_id, limit)[::-1]


def copy_run(tx: Tx, source: int, target: int) -> None:
    _artifacts.copy_run(tx, source, target)


def every_file(tx: Tx) -> list[tuple[str, str]]:
    return tx.rows("SELECT DISTINCT sha256, name FROM artifacts")
