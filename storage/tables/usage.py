"""What a run's models have used. It is stored with the steps, so a turn takes no lock that all runs share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from handrail.storage.errors import Fenced
from handrail.storage.transaction import Mergeable, Tx


@dataclass(slots=True)
class Usage(Mergeable):
    """Adds to the run's totals. Like the entry that it goes with, it is refused if the fencing token is stale."""

    run_id: int
    fencing_token: int
    amounts: dict[str, float]
    """By the column of `runs`."""

    @property
    def writer(self) -> int:
        return self.run_id

    @classmethod
    def apply_all(cls, tx: Tx, writes: Sequence[Self]) -> list[Exception | None]:
        return [None if usage._add(tx) else Fenced() for usage in writes]

    def _add(self, tx: Tx) -> int:
        sums = ", ".join(f"{column} = {column} + ?" for column in self.amounts)
        fenced = f"UPDATE runs SET {sums} WHERE id = ? AND claim = ?"
        return tx.execute(fenced, *self.amounts.values(), self.run_id, self.fencing_token)
