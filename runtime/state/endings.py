"""The write that ends an execution."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from handrail.runtime.state import cleanup
from handrail.runtime.state.runs import Completion, Ending, complete_all
from handrail.storage.errors import Fenced
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import runs
from handrail.storage.transaction import Batched, Operation, Tx


@dataclass(slots=True)
class End(Batched):
    """Applies an ending, unless a stop has been asked for. Its result is whether one has. It may raise `Fenced`."""

    claimed: RunRecord
    ending: Ending
    now: float
    position: tuple[str, str] | None
    """The run's position and timing as JSON, if the execution got far enough to know them."""
    retitle: Operation[None] | None

    @classmethod
    def apply_all(cls, tx: Tx, writes: Sequence[Self]) -> list[bool | Exception]:
        current = {(run.id, run.claim): run for run in runs.with_ids(tx, [end.claimed.id for end in writes])}
        found = [current.get((end.claimed.id, end.claimed.claim)) for end in writes]
        ours = [(end, run) for end, run in zip(writes, found, strict=True) if run]
        runs.set_positions(tx, {run.id: end.position for end, run in ours if end.position})
        returned = []
        for end, run in ours:
            if end.retitle:
                end.retitle(tx)
            if run.stop:
                cleanup.release_attempts(tx, run, end.now)
            elif isinstance(end.ending, Completion):
                returned.append((run, end.now, end.ending.result))
            else:
                end.ending(tx, run, end.now)
        complete_all(tx, returned)
        return [run.stop is not None if run else Fenced() for run in found]
