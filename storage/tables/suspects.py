"""The `suspects` table, and the queries by which a supervisor knows what its workers have."""

from dataclasses import astuple

from handrail.storage.records.suspects import SHARED, Suspect
from handrail.storage.transaction import Notification, Table, Tx

_suspects = Table("suspects", Suspect)
_IN_MOTION = "(state IN ('queued', 'running') OR stop IS NOT NULL)"


def by_run(tx: Tx) -> dict[int, Suspect]:
    return {suspect.run_id: suspect for suspect in _suspects.select(tx, "")}


def save(tx: Tx, suspect: Suspect) -> None:
    remove(tx, suspect.run_id)
    columns = "run_id, group_id, steps_used, faults, strikes"
    tx.execute(f"INSERT INTO suspects ({columns}) VALUES (?, ?, ?, ?, ?)", *astuple(suspect))


def remove(tx: Tx, run_id: int) -> None:
    tx.execute("DELETE FROM suspects WHERE run_id = ?", run_id)
    tx.notify(Notification.WORKERS)
    tx.notify(Notification.WAKE)  # another worker may now claim it


def new_group(tx: Tx) -> int:
    return int(tx.value("SELECT coalesce(max(group_id), 0) FROM suspects")) + 1


def isolated_groups(tx: Tx) -> list[int]:
    """Returns the groups that have members, oldest first."""
    return tx.column(f"SELECT DISTINCT group_id FROM suspects WHERE group_id <> {SHARED} ORDER BY group_id")


def at_rest(tx: Tx, group_id: int) -> dict[int, int]:
    """Returns the fencing token of each member that is neither queued, running nor stopping."""
    members = "FROM suspects JOIN runs ON runs.id = run_id WHERE group_id = ?"
    return dict(tx.rows(f"SELECT run_id, claim {members} AND NOT {_IN_MOTION}", group_id))


def in_group(group_id: int | None) -> str:
    """Returns a condition on `runs` that holds for those which the group's worker may claim. None stands for all."""
    if group_id is None:
        return "1 = 1"
    if group_id == SHARED:
        return f"NOT EXISTS (SELECT 1 FROM suspects WHERE run_id = runs.id AND group_id <> {SHARED})"
    return f"id IN (SELECT run_id FROM suspects WHERE group_id = {group_id:d})"
