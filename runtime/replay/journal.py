"""The writes of an execution, each fenced so that only the run's current worker can make it.

The problem. A worker can lose a run without knowing it. It may be frozen or cut off while another worker takes over.
If it then stored a result or an intent, two workers would be writing one history, and an action could be sent twice,
or for a run that people believe has stopped.

The invariant. A run's `claim` column is a fencing token: a number that rises whenever the right to write for the run
changes hands. A worker remembers the number with which it claimed the run. Every call, event and intent that its
execution stores carries an `Entry`, which updates the run's row only where the number still matches, and otherwise
fails the write with `Fenced`. The execution's ending checks the same number, in `run_state.still_claimed`.

Why this way. A lock or a lease cannot do this, since a worker can be frozen between checking it and writing. The token
is checked by the database, in the same transaction as the write. What is true whoever learns it needs no token: an
action's receipt, the end of an attempt, a review's expiry, and which wait a signal is for. A stop leaves a running
run's token as it is, so that its worker can record what was in flight.
"""

import asyncio
from collections.abc import Iterable
from math import inf
from typing import Any

from handrail.runtime.base.clock import Clock
from handrail.runtime.replay.position import PositionTracker
from handrail.runtime.state.cleanup import CallKey
from handrail.storage.records.calls import CallRecord
from handrail.storage.records.runs import RunRecord
from handrail.storage.store import Store
from handrail.storage.tables.calls import as_row
from handrail.storage.tables.journal import Entry
from handrail.storage.transaction import Operation, Tx


class Journal:
    def __init__(self, store: Store, clock: Clock, run: RunRecord, tracker: PositionTracker) -> None:
        self.steps_used = run.steps_used
        self.unsaved: dict[CallKey, CallRecord] = {}
        """The calls whose records have changed, and are stored before the next write or by the store's sweep."""
        self._store = store
        self._clock = clock
        self._run = (run.id, run.claim, run.origin is not None)
        self._tracker = tracker
        self._is_stale = False
        self._swept_within = inf

    def entry(self, calls: Iterable[CallRecord] = (), event: tuple[Any, ...] | None = None) -> Entry:
        """Returns the entry that goes with each write, which checks the fencing token and updates the position."""
        rows, tracker, self._is_stale = [*map(as_row, calls)], self._tracker, bool(self.unsaved)
        position, timing = tracker.position_json(), tracker.stopwatch.as_json()
        return Entry(*self._run, position, self.steps_used, self._clock.now(), timing, rows, event)

    def write(
        self, *alongside: Operation[Any], call: CallRecord | None = None, event: tuple[Any, ...] | None = None
    ) -> asyncio.Future[None]:
        if call:
            self.unsaved.pop((call.name, call.occurrence), None)
        if self.unsaved:  # they are a write of their own, so that they stand even if this one is refused
            self.flush()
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
        self._is_stale = True
        if within < self._swept_within:
            self._swept_within = within
            self._store.defer(self._sweep, within=within)

    def flush(self) -> None:
        """Starts the write of whatever is unsaved. Nobody need await it, since a later write would fail as it did."""
        if entry := self._take_unsaved():
            self._store.write(entry).add_done_callback(asyncio.Future.exception)

    def _sweep(self) -> Entry | None:
        self._swept_within = inf
        return self._take_unsaved()

    def _take_unsaved(self) -> Entry | None:
        unsaved, self.unsaved = self.unsaved, {}
        return self.entry(unsaved.values()) if self._is_stale else None
