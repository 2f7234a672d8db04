"""The fenced writes of a running run. This is the hot path, so all entries in a commit share their statements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from handrail.storage.errors import Fenced
from handrail.storage.tables import calls, events, notices
from handrail.storage.transaction import Mergeable, Notification, Tx, placeholders

_ADVANCE = (
    "UPDATE runs SET position = moved.column3, steps_used = CAST(moved.column4 AS BIGINT), "
    "active_at = CAST(moved.column5 AS DOUBLE PRECISION), timing = moved.column6 FROM (VALUES {rows}) AS moved "
    "WHERE id = CAST(moved.column1 AS BIGINT) AND claim = CAST(moved.column2 AS BIGINT)"
)
_ADVANCE_IF_RUNNING = _ADVANCE + " AND state || substr(moved.column3, 1, 0) = 'running'"
"""The empty string changes no result. Without it a planner may go through every run to find those that are running."""


@dataclass(slots=True)
class Entry(Mergeable):
    """A run's new position, with any calls and event. It is refused if the fencing token is stale."""

    run_id: int
    fencing_token: int
    has_card: bool
    position: str
    steps_used: int
    at: float
    timing: str | None = None
    calls: Sequence[tuple[Any, ...]] = ()
    """Rows made by `calls.as_row`."""
    event: tuple[Any, ...] | None = None
    """A row made by `events.as_row`."""

    @property
    def writer(self) -> int:
        return self.run_id

    @classmethod
    def apply_all(cls, tx: Tx, writes: Sequence[Self]) -> list[Exception | None]:
        latest = {(entry.run_id, entry.fencing_token): entry for entry in writes}
        moves = [(*key, entry.position, entry.steps_used, entry.at, entry.timing) for key, entry in latest.items()]
        results: list[Exception | None] = [None] * len(writes)
        accepted = writes
        if tx.execute_rows(_ADVANCE_IF_RUNNING, moves) < len(moves):
            tx.execute_rows(_ADVANCE, moves)
            ids = [run_id for run_id, _ in latest]
            current = set()
            found = tx.rows(f"SELECT id, claim, stop FROM runs WHERE id IN ({placeholders(ids)})", *ids)
            for run_id, fencing_token, stop in found:
                current.add((run_id, fencing_token))
                if stop:  # it may be from another process, and the next step must not wait for a poll to learn of it
                    tx.notify(Notification.STOP, f"{run_id} {fencing_token}")
            results = [None if (entry.run_id, entry.fencing_token) in current else Fenced() for entry in writes]
            accepted = [entry for entry, refusal in zip(writes, results, strict=True) if not refusal]
        calls.save_rows(tx, [row for entry in accepted for row in entry.calls])
        events.append_rows(tx, [entry.event for entry in accepted if entry.event])
        notices.add_moves(tx, {entry.run_id for entry in accepted if entry.has_card})
        return results
