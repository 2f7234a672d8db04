"""The stop sequence: from a stored request to a run that has stopped, with a report of what it had done.

The problem. Cancelling an asyncio task is only a request. A thread cannot be cancelled, a payment that has been sent
cannot be recalled, and task code may catch the cancellation and go on. A bot that says "stopped" at the moment of
asking is therefore wrong whenever it matters.

The invariant. A run is called stopped only when nothing of its own is still running, and no action's intent is stored
after the request. The second half is kept by `store_intent` in `state/actions.py`. An action whose intent committed
just before the request is still sent, and the report lists it.

The sequence. The request commits, and the run is `stopping`. Its execution is sealed, which cancels what can be
cancelled, and people are told what is still in flight. The sequence waits for that to end and to be recorded. If there
is an action in doubt to look up or an object to read, it then replays the task in `Mode.STOPPING`, since only the task
has the functions for that. Last, it commits `stopped`, or `held` for a takeover. If something is still running after
`STOP_GRACE`, the run is shown as blocked with its name, and the wait goes on. The request is a row, so after a crash
the next worker carries on from it. If an operator forces the stop, the supervisor ends this process, and finishes the
stop itself in `state/worker_faults.py`.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from handrail.runtime.base.clock import Clock
from handrail.runtime.base.in_flight import InFlight
from handrail.runtime.base.supervisor import Supervisor
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.notices import record_notice
from handrail.runtime.worker.locks import can_force_stops
from handrail.storage.errors import Fenced, StorageError
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause, Going, Reason, RunRecord
from handrail.storage.store import Store
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

NAMED = 20


class StopSequence:
    def __init__(
        self, store: Store, clock: Clock, claimed: RunRecord, in_flight: InFlight, cancelled: list[str]
    ) -> None:
        """Create this as soon as the run's execution, if it has one, has been sealed."""
        self._store = store
        self._clock = clock
        self._claimed = claimed
        self._in_flight = in_flight
        self._abandoned: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        ending = in_flight.end_stoppable()
        asyncio.get_running_loop().call_soon(in_flight.end_stoppable)  # for an attempt whose task is yet to begin
        going = [item for item in in_flight.going() if item.name not in ending]
        cancelled = [name for name in cancelled if all(name != item.name for item in going)]
        if cancelled or going:
            announced = store.write(partial(self._announce, cancelled, going, clock.now()))
            announced.add_done_callback(asyncio.Future.exception)
        self._watchdog = Supervisor(f"The watch on the stop of R{claimed.id}").start(partial(self._watch, clock.now()))

    async def finish(self, inspect: Callable[[], Awaitable[dict[str, Any]]]) -> None:
        """Waits for work in flight, calls `inspect` for the report, and commits the stop, unless it is abandoned."""
        if not await self._wait_until_quiet():
            return
        report = await inspect()
        if await self._wait_until_quiet():  # a look-up in a thread is something of ours too
            now = self._clock.now()
            await self._store.write(
                lambda tx: run_state.finish_stop(tx, run_state.still_claimed(tx, self._claimed), now, report)
            )

    def abandon(self) -> None:
        self._watchdog.cancel()
        if not self._abandoned.done():
            self._abandoned.set_result(None)

    async def _wait_until_quiet(self) -> bool:
        quiet = asyncio.create_task(self._in_flight.quiet())
        try:
            await asyncio.wait([quiet, self._abandoned], return_when=asyncio.FIRST_COMPLETED)
        finally:
            quiet.cancel()
        return not self._abandoned.done()

    def _announce(self, cancelled: list[str], going: list[Going], now: float, tx: Tx) -> None:
        run = run_state.still_claimed(tx, self._claimed)
        if run.stop:
            run_state.note_what_is_going(tx, run.id, run.stop, going[:NAMED])
            counts = {"cancelled_count": len(cancelled), "going_count": len(going), "origin": run.stop.origin}
            names = {"cancelled": cancelled[:NAMED], "going": going[:NAMED]}
            record_notice(tx, run, EventKind.STOPPING, now, names | counts)

    async def _watch(self, since: float) -> None:
        while True:
            await self._clock.sleep(since + run_state.STOP_GRACE - self._clock.now())
            since = self._clock.now()
            if going := self._in_flight.going():
                with suppress(Fenced, StorageError):  # it looks again after another period
                    await self._store.write(partial(self._overdue, going, await can_force_stops(self._store), since))
                    return

    def _overdue(self, going: list[Going], can_be_forced: bool, now: float, tx: Tx) -> None:
        detail = {"going": [item.model_dump() for item in going[:NAMED]], "going_count": len(going)}
        reason = Reason(cause=Cause.STILL_RUNNING, detail=detail | {"can_be_forced": can_be_forced})
        run_state.stop_is_overdue(tx, run_state.still_claimed(tx, self._claimed), now, reason)
