"""A run's replay log: which recorded call a new one is, and writes that only the current claim can make."""

import asyncio
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from handrail.runtime.clock import Clock
from handrail.runtime.replay.ledger import Ledger
from handrail.runtime.replay.tracker import Tracker
from handrail.storage.records import CallKind, CallRecord, RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import calls
from handrail.storage.tables.journal import Entry
from handrail.storage.transaction import Operation, Tx

POSITION = "position"


class Journal:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        run: RunRecord,
        recorded: list[CallRecord],
        *,
        ledger: Ledger,
        tracker: Tracker,
        lost_role: Callable[[], str | None],
    ) -> None:
        """`lost_role` gives the role that the requester needed to start the run, if they no longer hold it."""
        self.store = store
        self.clock = clock
        self.run = run
        self.ledger = ledger
        self.tracker = tracker
        self.lost_role = lost_role
        self.steps_used = run.steps_used
        self.sequences = [call.sequence for call in recorded if call.sequence and not call.provisional]
        self._recorded = {(call.name, call.occurrence): call for call in recorded}
        self._asked_together = Counter(call.asked_after for call in recorded)
        self._occurrences: Counter[str] = Counter()
        self._last_sequence = max((call.sequence or 0 for call in recorded), default=0)
        self._position_is_stale = False

    def next_occurrence(self, name: str) -> int:
        return self._occurrences[name]

    def identify(self, kind: CallKind, name: str, digest: str, asked_after: int) -> tuple[CallRecord, bool]:
        """The record for the task's next call of this name, and whether it is new."""
        occurrence = self._occurrences[name]
        self._occurrences[name] += 1
        recorded = self._recorded.pop((name, occurrence), None)
        self.ledger.asked_for((name, occurrence))
        if recorded and (not recorded.provisional or (recorded.kind, recorded.digest) == (kind, digest)):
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
        return all(call.provisional for call in self._recorded.values())

    def ran_alone(self, call: CallRecord) -> bool:
        """Whether the task made no other call between this one and its recorded result."""
        return call.sequence == call.asked_after + 1 and self._asked_together[call.asked_after] == 1

    def next_sequence(self) -> int:
        self._last_sequence += 1
        return self._last_sequence

    def entry(self, call: CallRecord | None = None, event: tuple[Any, ...] | None = None) -> Entry:
        """Every write carries one: it checks the claim, and brings the run's position up to date."""
        self._position_is_stale = False
        self.withdraw(POSITION)
        run, row = self.run, calls.as_row(call) if call else None
        position, now = self.tracker.position_json(), self.clock.now()
        return Entry(run.id, run.claim, position, self.steps_used, now, bool(run.origin), row, event)

    def write(self, entry: Entry, *alongside: Operation[Any]) -> asyncio.Future[None]:
        def together(tx: Tx) -> None:
            entry(tx)
            for operation in alongside:
                operation(tx)

        return self.store.write(together if alongside else entry)

    def defer(self, key: Hashable, entry: Entry, *, within: float) -> None:
        self.store.defer((self, key), entry, within=within)

    def withdraw(self, key: Hashable) -> None:
        self.store.withdraw((self, key))

    def touch(self, *, within: float) -> None:
        """Store the position soon. Cheap to call often."""
        if not self._position_is_stale:
            self._position_is_stale = True
            # Two turns of the loop later, by when a step that follows at once has written the position anyway.
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.call_soon, self._defer_position, within)

    def _defer_position(self, within: float) -> None:
        if self._position_is_stale:
            self.defer(POSITION, self.entry(), within=within)
