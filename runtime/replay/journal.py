"""A run's replay log: which recorded call a new one is, and writes that only the current claim can make."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Any

from handrail.runtime.base.clock import Clock
from handrail.runtime.base.in_flight import InFlight
from handrail.runtime.replay.action_index import ActionIndex
from handrail.runtime.replay.position import PositionTracker
from handrail.runtime.roles import Roles
from handrail.runtime.state.cleanup import CallKey
from handrail.storage.records.calls import CallKind, CallRecord, CallState
from handrail.storage.records.runs import RunRecord
from handrail.storage.store import Late, Store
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
        action_index: ActionIndex,
        tracker: PositionTracker,
        roles: Roles,
        started_by: str | None,
        in_flight: InFlight,
        input_digest: str,
        places: set[CallKey],
        surveying: bool,
    ) -> None:
        """`surveying` is for the replay that a stop makes, which starts nothing."""
        self.store = store
        self.clock = clock
        self.run = run
        self.action_index = action_index
        self.tracker = tracker
        self.started_by = started_by
        self.in_flight = in_flight
        self.input_digest = input_digest
        self.places = places
        """The calls for which the run may be in a resource's queue."""
        self.claimed: set[CallKey] = set()
        """Those among them that the task has made in this execution."""
        self.surveying = surveying
        self.batches: dict[str, dict[str, str]] = {}
        """While surveying: what has become of each item of each batch."""
        self.roles = roles
        self.steps_used = run.steps_used
        self.turning: set[tuple[str, int]] = set()
        """Model calls under way, which the budget must leave room for."""
        self.sequences = [call.sequence for call in recorded if call.sequence and not call.provisional]
        self.given_way: set[CallKey] = set()
        """The calls on record that the task has now made otherwise."""
        self.instead: Callable[[Any], Awaitable[None]] | None = None
        """Takes the place of every call's work, for a trial of new code."""
        self._recorded = {(call.name, call.occurrence): call for call in recorded}
        self._asked_together = Counter(call.asked_after for call in recorded)
        self._occurrences: Counter[str] = Counter()
        self._last_sequence = max((call.sequence or 0 for call in recorded), default=0)
        self._position_is_stale = False

    @property
    def is_for_a_stop(self) -> bool:
        return self.surveying and not self.instead

    def next_occurrence(self, name: str) -> int:
        return self._occurrences[name]

    def upcoming(self, name: str, ahead: int = 0) -> CallRecord | None:
        """The record for the task's next call of this name, or for a later one."""
        return self._recorded.get((name, self._occurrences[name] + ahead))

    def was_made_here(self, kind: CallKind, name: str, digest: str, last_released: int) -> bool:
        """Whether the log has such a call of its own at this point, so that it is not taken for an earlier one."""
        recorded = self.upcoming(name)
        if not recorded or recorded.provisional or (kind is not CallKind.ACT and recorded.sequence is None):
            return False
        return (recorded.kind, recorded.digest) == (kind, digest) and recorded.asked_after <= last_released

    def identify(self, kind: CallKind, name: str, digest: str, asked_after: int) -> tuple[CallRecord, bool]:
        """The record for the task's next call of this name, and whether it is new."""
        occurrence = self._occurrences[name]
        self._occurrences[name] = occurrence + 1
        recorded = self._recorded.pop((name, occurrence), None)
        self.action_index.asked_for((name, occurrence))
        if recorded and ((recorded.kind, recorded.digest) == (kind, digest) or not _gives_way(recorded, kind)):
            return recorded, False
        if recorded and recorded.digest and not recorded.provisional:
            self.given_way.add((name, occurrence))
        return CallRecord(self.run.id, name, occurrence, kind, digest, asked_after, self.clock.now()), True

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
        self.store.withdraw((self, POSITION))
        return self._entry(call, event)

    def _entry(self, call: CallRecord | None, event: tuple[Any, ...] | None = None) -> Entry:
        row = calls.as_row(call) if call else None
        run, position, now = self.run, self.tracker.position_json(), self.clock.now()
        return Entry(run.id, run.claim, position, self.steps_used, now, run.origin is not None, row, event)

    def write(self, entry: Entry, *alongside: Operation[Any]) -> asyncio.Future[None]:
        if not alongside:
            return self.store.write(entry)

        def together(tx: Tx) -> None:
            entry(tx)
            for operation in alongside:
                operation(tx)

        return self.store.write(together)

    def defer(self, key: Hashable, call: CallRecord, *, within: float) -> None:
        self.store.defer((self, key), Late(partial(self._entry, call)), within=within)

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
            self.store.defer((self, POSITION), self.entry(), within=within)


def _gives_way(recorded: CallRecord, kind: CallKind) -> bool:
    """To a call that differs from it. Changed content is reviewed again, but a refusal stands as it was given."""
    if recorded.kind is kind is CallKind.TURN and recorded.sequence is None:  # the model has been told more since
        return True
    return recorded.provisional or (recorded.kind is kind is CallKind.REVIEW and recorded.state is not CallState.FAILED)
