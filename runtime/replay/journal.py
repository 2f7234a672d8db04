"""The writes of an execution, each fenced so that only the run's current worker can make it.

The problem. A worker can lose a run without knowing it. It may be frozen or cut off while another worker takes over.
If it then stored a result or an intent, two workers would be writing one history, and an action could be sent twice,
or for a run that people believe has stopped.

The invariant. A run's `claim` column is a fencing token: a number that rises whenever the right to write for the run
changes hands. A worker remembers the number with which it claimed the run. Every call, event and intent that its
execution stores carries an `Entry`, which is applied only if the run's row still has that number, and otherwise
fails the write with `Fenced`. The execution's ending checks the same number, in `run_state.still_claimed`.

Why this way. A lock or a lease cannot do this, since a worker can be frozen between checking it and writing. The token
is checked by the database, in the same transaction as the write. What is true whoever learns it needs no token: an
action's receipt, the end of an attempt, a review's expiry, and which wait a signal is for. A stop leaves a running
run's token as it is, so that its worker can record what was in flight.
"""

import asyncio
from collections.abc import Iterable
from math import inf
from time import monotonic
from typing import Any

from handrail.runtime.base.clock import Clock
from handrail.runtime.replay.position import PositionTracker
from handrail.runtime.state.cleanup import CallKey
from handrail.storage.records.calls import CallKind, CallRecord
from handrail.storage.records.runs import RunRecord
from handrail.storage.store import Store
from handrail.storage.tables.calls import as_row
from handrail.storage.tables.journal import Entry
from handrail.storage.transaction import Operation, Tx

POSITION_EVERY = 0.1
"""While many runs share each commit, one that is racing through steps stores its position only this often."""


class Journal:
    def __init__(self, store: Store, clock: Clock, run: RunRecord, tracker: PositionTracker) -> None:
        self.steps_used = run.steps_used
        self.unsaved: dict[CallKey, CallRecord] = {}
        """The calls whose records have changed, and are stored before the next write or by the store's sweep."""
        self._store = store
        self._clock = clock
        self._claim = (run.id, run.claim)
        self._has_card = run.origin is not None
        self._tracker = tracker
        self._position_every = POSITION_EVERY if run.step_limit is None else 0  # a crash must not refund a budget
        self._position_is_due_at = monotonic() + self._position_every
        self._position_is_stale = False
        self._swept_within = inf

    def entry(self, calls: Iterable[CallRecord] = (), event: tuple[Any, ...] | None = None) -> Entry:
        """Returns an entry that updates the position, and that checks the fencing token for a write beside it."""
        self._position_is_stale, self._position_is_due_at = False, monotonic() + self._position_every
        tracker = self._tracker
        position = (tracker.position_json(), self.steps_used, self._clock.now(), tracker.stopwatch.as_json())
        return Entry(self._claim, self._has_card, position, [*map(as_row, calls)], event)

    def write(
        self, *alongside: Operation[Any], call: CallRecord | None = None, event: tuple[Any, ...] | None = None
    ) -> asyncio.Future[None]:
        if call:
            self.unsaved.pop((call.name, call.occurrence), None)
        if self.unsaved:  # they are a write of their own, so that they stand even if this one is refused
            self.flush()
        if call and call.kind is CallKind.STEP and not alongside and self._may_lag():
            return self._store.write(self._entry_without_position([call], event))
        entry = self.entry([call] if call else (), event)
        if not alongside:
            return self._store.write(entry)

        def together(tx: Tx) -> None:
            entry(tx)
            for operation in alongside:
                operation(tx)

        return self._store.write(together)

    def write_soon(self, within: float) -> None:
        """Stores the position and the unsaved calls in that time, unless another write has. It is cheap to call."""
        self._position_is_stale = True
        if within < self._swept_within:
            self._swept_within = within
            self._store.defer(self._sweep, within=within)

    def flush(self) -> None:
        """Starts the write of whatever is unsaved. Call it just before an awaited write, which shares its commit."""
        if entry := self._take_unsaved():
            self._store.write(entry).add_done_callback(asyncio.Future.exception)

    def _may_lag(self) -> bool:
        return self._store.is_crowded and monotonic() < self._position_is_due_at

    def _sweep(self) -> Entry | None:
        self._swept_within = inf
        # Nobody hears if the sweep's commit fails, so a result is stored once more, with whatever follows from it.
        finished = {key: call for key, call in self.unsaved.items() if call.sequence is not None}
        entry: Entry | None
        if self._position_is_stale and self._may_lag():
            entry = self._entry_without_position(self.unsaved.values())
        else:
            entry = self._take_unsaved()
        self.unsaved = finished
        return entry if entry and (entry.calls or entry.position) else None

    def _entry_without_position(self, calls: Iterable[CallRecord], event: tuple[Any, ...] | None = None) -> Entry:
        self.write_soon(POSITION_EVERY)
        return Entry(self._claim, self._has_card, None, [*map(as_row, calls)], event)

    def _take_unsaved(self) -> Entry | None:
        unsaved, self.unsaved = self.unsaved, {}
        return self.entry(unsaved.values()) if unsaved or self._position_is_stale else None
