"""A call whose result is not on record yet, as the code that carries it out sees it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from handrail.runtime.base.clock import Alarm
from handrail.runtime.replay.context import ExecutionContext
from handrail.runtime.replay.task_source import Site
from handrail.runtime.state.notices import record_notice
from handrail.storage.records.calls import CallRecord, CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause, Reason
from handrail.storage.tables import events
from handrail.storage.transaction import Operation

START_RECORDED_WITHIN = 0.02

inside_call: ContextVar["LiveCall | None"] = ContextVar("inside_call", default=None)

Work = Callable[["LiveCall"], Awaitable[None]]


class Suspended(BaseException):
    """Ends a call's work for this execution. It is no `Exception`, so that it never passes for a step's error."""


class Blocked(Suspended):
    def __init__(self, reason: Reason, *, others_go_on: bool = False) -> None:
        self.reason = reason
        self.others_go_on = others_go_on


class LiveCall:
    follows_crash = False
    """True if no call has finished since the run's process died, so that this one may be what killed it."""
    suspended = False
    is_queueing = False
    """True while the call is queueing for a resource, when its own timer or answer cannot wake the run."""
    in_thread = False
    writing = False
    """True while an action's intent or attempt is under way, when `work_task` must be awaited and not cancelled."""
    must_not_start = False
    """True if the run is about to block or end, so that nothing new may start."""
    abandoned = False
    repeats: tuple[CallRecord, Site] | None = None
    """Set if a retry would repeat a done action: that action's record, and the line that made both calls."""
    work_task: asyncio.Task[Any] | None = None
    """The asyncio task in which the work is going on. For an inline call it is the calling branch itself."""
    worked: asyncio.Future[None] | None = None
    """What waits for the work awaits this and not `work_task`, so that cancelling a branch leaves the work going."""
    commit: asyncio.Future[Any] | None = None
    """A last write that the work has left for the calling branch to await, so that its own frames are freed at once."""
    _alarm: Alarm | None = None
    _is_decided = False
    _on_decided: asyncio.Event | None = None

    def __init__(
        self,
        context: ExecutionContext,
        record: CallRecord,
        is_new: bool,
        on_suspend: Callable[[], None],
        on_record: Callable[[], None],
    ) -> None:
        self.context = context
        self.clock = context.clock
        self.record = record
        self.key = (record.name, record.occurrence)
        self.is_new = is_new
        self._on_suspend = on_suspend
        self._on_record = on_record

    @property
    def alarm(self) -> Alarm:
        self._alarm = self._alarm or Alarm(self.clock)
        return self._alarm

    def event(self, kind: EventKind, *, actor: str = "", **detail: Any) -> tuple[Any, ...]:
        return events.as_row(self.record.run_id, kind, self.clock.now(), detail, *self.key, actor)

    def notice(self, kind: EventKind, *, actor: str = "", **detail: Any) -> Operation[int]:
        """Returns the write of an event that is also posted to people."""
        run, now = self.context.run, self.clock.now()
        return lambda tx: record_notice(tx, run, kind, now, detail, call=self.record, actor=actor)

    def require_go(self, *, even_if_blocking: bool = False) -> None:
        if self.abandoned:  # a thread has outlasted its execution, and no new attempt may follow it
            raise asyncio.CancelledError
        if self.must_not_start and not even_if_blocking:
            raise Suspended

    def save(
        self, *alongside: Operation[Any], event: tuple[Any, ...] | None = None, regardless: Operation[Any] | None = None
    ) -> asyncio.Future[Any]:
        """Stores the call's record. `regardless` goes in the same commit, and is not subject to the fencing token."""
        self._on_record()
        first = self.context.store.write(regardless) if regardless else None
        write = self.context.journal.write(*alongside, call=self.record, event=event)
        return asyncio.gather(first, write) if first else write

    def save_soon(self, within: float | None = None) -> None:
        """Stores the record after a delay, so that a quick step costs one commit and a slow one shows in the status."""
        self._on_record()
        journal = self.context.journal
        journal.unsaved[self.key] = self.record
        journal.write_soon(within or START_RECORDED_WITHIN)

    def finish(
        self,
        outcome: str,
        *alongside: Operation[Any],
        event: tuple[Any, ...] | None = None,
        failed: bool = False,
        regardless: Operation[Any] | None = None,
    ) -> asyncio.Future[None]:
        self._end(CallState.FAILED if failed else CallState.DONE, outcome)
        return self.save(*alongside, event=event, regardless=regardless)

    def finish_soon(self, outcome: str) -> None:
        """Finishes without waiting for a commit. A crash may lose the result, but only with all that followed it."""
        self._end(CallState.DONE, outcome)
        self.save_soon(within=1.0)

    def ignore_commit(self) -> None:
        """The write still goes ahead, but nobody is left to hear of an error in it."""
        if self.commit and not self.commit.cancel() and not self.commit.cancelled():
            self.commit.exception()

    async def suspend(self, until: float | None) -> None:
        """Waits for that time or a wake-up. If the run has nothing else to do it parks, and this never returns."""
        self.suspended = True
        self.note_decided()
        self._on_suspend()
        try:
            await self.alarm.wait(until=until)
        finally:
            self.suspended = False

    async def decided(self) -> None:
        """Returns once the call has its sequence number, or has turned out not to be ready."""
        if not self._is_decided:
            self._on_decided = asyncio.Event()
            await self._on_decided.wait()

    def note_decided(self) -> None:
        self._is_decided = True
        if self._on_decided:
            self._on_decided.set()

    def blocked(self, cause: Cause, **detail: Any) -> Blocked:
        return Blocked(Reason(cause=cause, name=self.record.name, occurrence=self.record.occurrence, detail=detail))

    def _end(self, state: CallState, outcome: str) -> None:
        self.record.state, self.record.outcome, self.record.wake_at = state, outcome, None
        self.record.sequence = self.context.log.next_sequence()
        self.context.tracker.ended(self.record)
        self.note_decided()
