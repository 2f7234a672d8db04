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
from collections.abc import Hashable
from functools import partial
from typing import Any

from handrail.runtime.base.clock import Clock
from handrail.runtime.replay.position import PositionTracker
from handrail.storage.records.calls import CallRecord
from handrail.storage.records.runs import RunRecord
from handrail.storage.store import Late, Store
from handrail.storage.tables import calls
from handrail.storage.tables.journal import Entry
from handrail.storage.transaction import Operation, Tx

POSITION = "position"


class Journal:
    def __init__(self, store: Store, clock: Clock, run: RunRecord, tracker: PositionTracker) -> None:
        self.steps_used = run.steps_used
        self._store = store
        self._clock = clock
        self._run = run
        self._tracker = tracker
        self._position_is_stale = False

    def entry(self, call: CallRecord | None = None, event: tuple[Any, ...] | None = None) -> Entry:
        """Returns the entry that goes with each write, which checks the fencing token and updates the position."""
        self._position_is_stale = False
        self._store.withdraw((self, POSITION))
        return self._entry(call, event)

    def _entry(self, call: CallRecord | None, event: tuple[Any, ...] | None = None) -> Entry:
        row = calls.as_row(call) if call else None
        run, position, now = self._run, self._tracker.position_json(), self._clock.now()
        timing = self._tracker.stopwatch.as_json()
        return Entry(run.id, run.claim, position, self.steps_used, now, run.origin is not None, row, event, timing)

    def write(
        self, *alongside: Operation[Any], call: CallRecord | None = None, event: tuple[Any, ...] | None = None
    ) -> asyncio.Future[None]:
        entry = self.entry(call, event)
        if not alongside:
            return self._store.write(entry)

        def together(tx: Tx) -> None:
            entry(tx)
            for operation in alongside:
                operation(tx)

        return self._store.write(together)

    def defer(self, key: Hashable, call: CallRecord, *, within: float) -> None:
        self._store.defer((self, key), Late(partial(self._entry, call)), within=within)

    def withdraw(self, key: Hashable) -> None:
        self._store.withdraw((self, key))

    def touch(self, *, within: float) -> None:
        """Stores the run's position soon. It is cheap to call often."""
        if not self._position_is_stale:
            self._position_is_stale = True
            # Wait two turns of the event loop, since a step that follows at once writes the position anyway.
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.call_soon, self._defer_position, within)

    def _defer_position(self, within: float) -> None:
        if self._position_is_stale:
            self._store.defer((self, POSITION), self.entry(), within=within)
