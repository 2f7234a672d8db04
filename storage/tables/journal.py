"""The fenced writes of a running run. This is the hot path, so all entries in a commit share their statements."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from handrail.storage.errors import Fenced
from handrail.storage.tables import calls, events, notices
from handrail.storage.transaction import Mergeable, Notification, Tx

_ADVANCE = (
    "UPDATE runs SET position = moved.column3, steps_used = CAST(moved.column4 AS BIGINT), "
    "active_at = CAST(moved.column5 AS DOUBLE PRECISION), timing = moved.column6 FROM (VALUES {rows}) AS moved "
    "WHERE id = CAST(moved.column1 AS BIGINT) AND claim = CAST(moved.column2 AS BIGINT)"
)
_ADVANCE_IF_RUNNING = _ADVANCE + " AND state || substr(moved.column3, 1, 0) = 'running'"
"""The empty string changes no result. Without it a planner may go through every run to find those that are running."""
_AMISS = (
    "SELECT CAST(held.column1 AS BIGINT), CAST(held.column2 AS BIGINT), claim FROM (VALUES {rows}) AS held "
    "LEFT JOIN runs ON id = CAST(held.column1 AS BIGINT) "
    "WHERE id IS NULL OR claim <> CAST(held.column2 AS BIGINT) OR stop IS NOT NULL"
)
"""Finds the runs that are lost or stopping. Each row that is fetched means winning back the interpreter's lock."""


@dataclass(slots=True)
class Entry(Mergeable):
    """A run's calls, event and new position, any of which may be missing. A stale fencing token refuses it."""

    claim: tuple[int, int]
    """The run's id and its fencing token."""
    has_card: bool
    position: tuple[str, int, float, str | None] | None
    """The values for `position`, `steps_used`, `active_at` and `timing`."""
    calls: Sequence[tuple[Any, ...]] = ()
    """Rows made by `calls.as_row`."""
    event: tuple[Any, ...] | None = None
    """A row made by `events.as_row`."""

    @property
    def writer(self) -> int:
        return self.claim[0]

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker pickles each entry for its parent, and the default way takes several times as long."""
        return Entry, (self.claim, self.has_card, self.position, self.calls, self.event)

    @classmethod
    def apply_all(cls, tx: Tx, writes: Sequence[Self]) -> list[Exception | None]:
        moves = {entry.claim: entry.claim + entry.position for entry in writes if entry.position}
        moved = tx.execute_rows(_ADVANCE_IF_RUNNING, [*moves.values()])
        if moved < len(moves):
            tx.execute_rows(_ADVANCE, [*moves.values()])
        lost = set()
        if moved < len(claims := {entry.claim for entry in writes}):  # the update has not vouched for them all
            for run_id, fencing_token, current in tx.returning(_AMISS, [*claims]):
                if fencing_token != current:
                    lost.add((run_id, fencing_token))
                else:  # the stop may be from another process, and the next step must not wait for a poll to learn of it
                    tx.notify(Notification.STOP, f"{run_id} {fencing_token}")
        accepted = [entry for entry in writes if entry.claim not in lost] if lost else writes
        calls.save_rows(tx, [row for entry in accepted for row in entry.calls])
        events.append_rows(tx, [entry.event for entry in accepted if entry.event])
        notices.add_moves(tx, {entry.claim[0] for entry in accepted if entry.has_card and entry.position})
        return [Fenced() if entry.claim in lost else None for entry in writes]
