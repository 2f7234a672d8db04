"""Several writes in one transaction, of which each succeeds or fails by itself."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, Protocol

from handrail.storage.transaction import Mergeable, Operation, Session, Signal, Tx

Signals = list[tuple[Signal, str]]
Committed = tuple[list[Any], Signals]
"""Each operation's result or exception, and the signals that they gave."""


class WritingSession(Session, Protocol):
    @property
    def total_changes(self) -> int:
        """Rises with every statement that must be rolled back to leave no trace."""

    def rollback(self) -> None: ...


def apply_together(
    session: WritingSession, operations: Sequence[Operation[Any]], begin: Callable[[], object], *fatal: type[Exception]
) -> Committed:
    """Leaves the transaction open. A `fatal` error is the database's, and fails them all."""
    # A savepoint around each operation would add two statements to every step, for a rare case. Instead, one
    # that fails halfway rolls the transaction back and the others are run again without it.
    groups = [
        list(group) for _, group in groupby(operations, lambda op: type(op) if isinstance(op, Mergeable) else object())
    ]
    failures: dict[int, Exception] = {}
    while True:
        tx = Tx(session)
        results: list[Any] = []
        begin()
        for index, group in enumerate(groups):
            changes = session.total_changes
            try:
                results += [failures[index]] * len(group) if index in failures else _apply(tx, group)
            except fatal:
                raise
            except Exception as error:
                results += [error] * len(group)
                if session.total_changes != changes:
                    failures[index] = error
                    session.rollback()
                    break
        else:
            return results, list(tx.signals)


def _apply(tx: Tx, group: list[Any]) -> list[Any]:
    return group[0].apply_all(tx, group) if isinstance(group[0], Mergeable) else [group[0](tx)]
