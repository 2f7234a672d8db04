"""A run's replay log: which recorded call a new one is, and writes that only the current claim can make."""

import asyncio
from collections import Counter
from collections.abc import Hashable

from handrail.runtime.clock import Clock
from handrail.runtime.replay.tracker import Tracker
from handrail.runtime.states import Fenced
from handrail.storage.records import CallKind, CallRecord, RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import notices, runs
from handrail.storage.transaction import Operation, Result, Tx


class Journal:
    def __init__(self, store: Store, clock: Clock, run: RunRecord, recorded: list[CallRecord]) -> None:
        self.store = store
        self.clock = clock
        self.run = run
        self.tracker = Tracker()
        self.sequences = [call.sequence for call in recorded if call.sequence]
        self._recorded = {(call.name, call.occurrence): call for call in recorded}
        self._asked_together = Counter(call.asked_after for call in recorded)
        self._occurrences: Counter[str] = Counter()
        self._last_sequence = max(self.sequences, default=0)
        self._touched = False

    def identify(self, kind: CallKind, name: str, digest: str, asked_after: int) -> tuple[CallRecord, bool]:
        """The record for the task's next call of this name, and whether it is new."""
        occurrence = self._occurrences[name]
        self._occurrences[name] += 1
        if recorded := self._recorded.pop((name, occurrence), None):
            return recorded, False
        new = CallRecord(
            run_id=self.run.id,
            name=name,
            occurrence=occurrence,
            kind=kind,
            digest=digest,
            asked_after=asked_after,
            started_at=self.clock.now(),
        )
        return new, True

    @property
    def is_past_record(self) -> bool:
        """Whether the task has now made every call on record, so that what it does next is new."""
        return not self._recorded

    def ran_alone(self, call: CallRecord) -> bool:
        """Whether the task made no other call between this one and its recorded result."""
        return call.sequence == call.asked_after + 1 and self._asked_together[call.asked_after] == 1

    def next_sequence(self) -> int:
        self._last_sequence += 1
        return self._last_sequence

    def write(self, operation: Operation[Result]) -> asyncio.Future[Result]:
        return self.store.write(self._fenced(operation))

    def defer(self, key: Hashable, operation: Operation[object], *, within: float) -> None:
        self.store.defer((self, key), self._fenced(operation), within=within)

    def touch(self, *, within: float) -> None:
        """Store the position soon. Cheap to call often."""
        if not self._touched:
            self._touched = True
            asyncio.get_running_loop().call_soon(self._defer_position, within)

    def withdraw(self, key: Hashable) -> None:
        self.store.withdraw((self, key))

    def _defer_position(self, within: float) -> None:
        self._touched = False
        self.defer("position", lambda tx: None, within=within)

    def _fenced(self, operation: Operation[Result]) -> Operation[Result]:
        """Every write also checks the claim and brings the run's position up to date."""
        run, now, position = self.run, self.clock.now(), self.tracker.position().model_dump_json()

        def fenced(tx: Tx) -> Result:
            if not runs.update_claimed(tx, run.id, run.claim, position=position, active_at=now):
                raise Fenced
            if run.origin:
                notices.add_move(tx, run.id)
            return operation(tx)

        return fenced
