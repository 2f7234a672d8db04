"""A call whose result is not on record yet, as the code that carries it out sees it."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from handrail.runtime import states
from handrail.runtime.clock import Alarm
from handrail.runtime.replay.journal import Journal
from handrail.storage.records import CallRecord, CallState, Cause, EventKind, Reason
from handrail.storage.tables import events
from handrail.storage.transaction import Operation

START_RECORDED_WITHIN = 0.02

inside_call: ContextVar["LiveCall | None"] = ContextVar("inside_call", default=None)


class Blocked(Exception):
    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class LiveCall:
    def __init__(self, journal: Journal, record: CallRecord, *, is_new: bool, on_suspend: Callable[[], None]) -> None:
        self.journal = journal
        self.clock = journal.clock
        self.record = record
        self.key = (record.name, record.occurrence)
        self.is_new = is_new
        self.follows_crash = False
        """No call has finished since the run's process died, so this one may be what killed it."""
        self.suspended = False
        self.in_thread = False
        self.abandoned = False
        self.worker: asyncio.Task[Any] | None = None
        self.worked: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """What the task awaits in place of the worker, which cancelling the task must not reach."""
        self.alarm = Alarm(self.clock)
        self._on_suspend = on_suspend

    def event(self, kind: EventKind, **detail: Any) -> tuple[Any, ...]:
        return events.as_row(self.record.run_id, kind, self.clock.now(), detail, *self.key)

    def notice(self, kind: EventKind, *, actor: str = "", **detail: Any) -> Operation[int]:
        """An event that people are told of."""
        run, now = self.journal.run, self.clock.now()
        return lambda tx: states.tell(tx, run, kind, now, detail, call=self.record, actor=actor)

    async def save(self, *alongside: Operation[Any], event: tuple[Any, ...] | None = None) -> None:
        self.journal.withdraw(self.key)
        await self.journal.write(self.journal.entry(self.record, event), *alongside)

    def save_soon(self) -> None:
        """A step that ends at once then costs one commit, and one that lasts still shows in the status."""
        self.journal.defer(self.key, self.journal.entry(self.record), within=START_RECORDED_WITHIN)

    async def finish(
        self, outcome: str, *alongside: Operation[Any], event: tuple[Any, ...] | None = None, failed: bool = False
    ) -> None:
        self.record.state = CallState.FAILED if failed else CallState.DONE
        self.record.outcome, self.record.wake_at = outcome, None
        self.record.sequence = self.journal.next_sequence()
        self.journal.tracker.ended(self.record)
        await self.save(*alongside, event=event)

    async def suspend(self, until: float | None) -> None:
        """Wait for that time or a wake-up. The run parks, and this never returns, if it has nothing else to do."""
        self.suspended = True
        self._on_suspend()
        try:
            await self.alarm.wait(until=until)
        finally:
            self.suspended = False

    def blocked(self, cause: Cause, **detail: Any) -> Blocked:
        return Blocked(Reason(cause=cause, name=self.record.name, occurrence=self.record.occurrence, detail=detail))
