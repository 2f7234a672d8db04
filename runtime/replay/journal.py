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

POSITION_EVERY = 0.25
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
        self._as_it_was = run if run.undo else None
        """An undo replays only a part of the log, from which no position could be worked out."""
        self._position_every = POSITION_EVERY if run.step_limit is None else 0  # a crash must not refund a budget
        self._position_is_due_at = monotonic() + self._position_every
        self._position_is_stale = False

    def entry(
        self, calls: Iterable[CallRecord] = (), event: tuple[Any, ...] | None = None, *, may_lag: bool = False
    ) -> Entry:
        """Returns an entry that checks the fencing token for a write beside it, and that updates the position.

        With `may_lag`, a crowded store gets the position only when it is due.
        """
        now, tracker, position = monotonic(), self._tracker, None
        if not (may_lag and self._store.is_crowded and now < self._position_is_due_at):
            self._position_is_stale, self._position_is_due_at = False, now + self._position_every
            if run := self._as_it_was:
                reached, timing = tracker.json_with_output(run.position), run.timing
            else:
                reached, timing = tracker.position_json(), tracker.stopwatch.as_json()
            position = (reached, self.steps_used, self._clock.now(), timing)
        else:
            self.write_soon(self._position_is_due_at - now)
        return Entry(self._claim, self._has_card, position, [*map(as_row, calls)], event)

    def write(
        self, *alongside: Operation[Any], call: CallRecord | None = None, event: tuple[Any, ...] | None = None
    ) -> asyncio.Future[None]:
        if call:
            self.unsaved.pop((call.name, call.occurrence), None)
        if self.unsaved:  # they are a write of their own, so that they stand even if this one is refused
            self.flush()
        is_a_step = call is not None and call.kind is CallKind.STEP
        entry = self.entry([call] if call else (), event, may_lag=is_a_step and not alongside)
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
        self._store.defer(self._sweep, within=within)

    def flush(self) -> None:
        """Starts the write of whatever is unsaved. Call it just before an awaited write, which shares its commit."""
        unsaved, self.unsaved = self.unsaved, {}
        if unsaved or self._position_is_stale:
            self._store.write(self.entry(unsaved.values())).add_done_callback(asyncio.Future.exception)

    def _sweep(self) -> Entry | None:
        if not (self.unsaved or self._position_is_stale):
            return None
        entry = self.entry(self.unsaved.values(), may_lag=self._position_is_stale)
        # Nobody hears if the sweep's commit fails, so a result is stored once more, with whatever follows from it.
        self.unsaved = {key: call for key, call in self.unsaved.items() if call.sequence is not None}
        return entry if entry.calls or entry.position else None
