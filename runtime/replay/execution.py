"""The replay engine: one execution of a task function, from the top until the run ends or pauses.

The problem. A run may wait for days and must survive restarts, but a Python coroutine cannot be saved. So nothing is
kept of it. Each time the run goes on, the task function is called again from the top. A call that has a result in the
replay log returns that result at once, and the first call without one is carried out. This is durable execution.

The invariant. Given the same results in the same order, the task takes the same path. `ReplayLog` matches each call to
its record, and `Sequencer` hands the results back in the order in which they first came, so that races end as they did
before. A step or action that differs from its record blocks the run, since going on could repeat a write.

How an execution ends. The task returns or raises, a call blocks the run, a shutdown comes, or every branch is waiting
for something outside, in which case the run parks. `seal` records the ending. From then on every call raises `Sealed`
and what the task returns is ignored, so task code that catches its cancellation can change nothing, and `unwinding.py`
ends it if it keeps trying. The execution then waits for actions in flight, and commits the ending in one fenced
transaction. A block outranks the task's own ending, and a stored stop outranks them all.

This file starts and ends the execution. `call_runner.py` makes each call.
"""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import filterfalse
from math import inf
from types import FrameType
from typing import Any, NoReturn

from handrail.runtime.base.in_flight import InFlight
from handrail.runtime.base.loop_hooks import agent_of
from handrail.runtime.failures import ending_for, task_frames
from handrail.runtime.ids import run_name
from handrail.runtime.replay.branches import Branch, Branches
from handrail.runtime.replay.context import ExecutionContext, Mode
from handrail.runtime.replay.live_call import LiveCall, inside_call
from handrail.runtime.replay.references import run_within_reach
from handrail.runtime.replay.repeats import CallSite, Repeats
from handrail.runtime.replay.sequencer import Sequencer
from handrail.runtime.replay.stacks import is_plumbing
from handrail.runtime.replay.unawaited import Unawaited
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.cleanup import CallKey
from handrail.runtime.state.endings import End
from handrail.runtime.state.runs import Ending
from handrail.storage.records.calls import CallRecord, CallState
from handrail.storage.records.runs import Reason, State
from handrail.storage.transaction import Operation

log = logging.getLogger(__name__)

PATIENCE = 1.0
WIND_DOWN_SECONDS = 5.0
MOST_TIDYING_CALLS = 1000
FINISH_BEFORE_BLOCKING = 1.0
"""Seconds that other branches get to finish their calls before the run blocks, so that a batch's counts are whole."""


class Sealed(asyncio.CancelledError):
    """Raised by a call that did nothing because its execution had already ended."""


def halting(state: State, reason: Reason) -> Ending:
    return partial(run_state.halt, state=state, reason=reason)


class Execution:
    def __init__(self, context: ExecutionContext, package: str) -> None:
        """`package` is the top-level package of the task's code."""
        self.context = context
        self.unawaited = Unawaited(lambda: not context.log.is_past_record, self._has_had_an_error)
        self.branches = Branches(self.unawaited.note_started, package)
        self.repeats = Repeats(self.branches)
        # After a deploy a result that nobody asks for is most likely a removed step, and not worth waiting for.
        patience = 0 if context.run.code_changed else PATIENCE
        self.sequencer = Sequencer(context.log.sequences, self.branches, patience=patience, on_quiet=self._park_if_idle)
        self.root: Branch | None = None
        self.open_calls = 0
        self.live: dict[CallKey, LiveCall] = {}
        """The open calls that are being carried out, and not replayed."""
        self.work_tasks: dict[asyncio.Task[None], LiveCall] = {}
        self.joined_live: list[CallRecord] = []
        """Actions that a retry joined in flight. Only a replay shows whether the task means a second one too."""
        self.using_resources = InFlight()
        self.block_timer: asyncio.TimerHandle | None = None
        self.is_ending = self.sealed = False
        self.idle: asyncio.Future[None] | None = None
        """If it is set, it is resolved in place of parking the run, unless a call waits for its time to come."""
        self._ending: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        self._shutting_down: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._between_calls = self._tidying_calls = 0
        self._agents: set[str] = set()
        self._stays_for: set[CallKey] = set()
        self._blocker: Reason | None = None
        self._cancelled_by_stop: list[str] | None = None
        self._is_parking = self._position_is_known = False

    async def run(self, body: Callable[[], Awaitable[Ending]]) -> bool:
        """Executes the task and commits its ending. Returns True if a stop was requested, which the caller finishes."""

        async def root() -> None:
            try:
                self.conclude(await body())
            except Exception as error:
                self.seal(error)

        self.context.log.warn_if_long(self.context.run)
        self.root = self.branches.start(root(), self._fail_for_an_exit)
        try:
            ending = await asyncio.shield(self._ending)
        finally:
            await self._wind_down()
        now, tracker = self.context.clock.now(), self.context.tracker
        self.context.journal.flush()
        position, timing = tracker.position_json(), tracker.stopwatch.as_json()
        retitle = self.context.title.change(now) if self._position_is_known and self.context.mode is Mode.LIVE else None
        end = End(self.context.run, ending, now, (position, timing) if self._position_is_known else None, retitle)
        is_stopping: bool = await self.context.store.write(end)
        return is_stopping

    def seal(self, ending: Ending | Exception, *, caught_up: bool = False) -> None:
        """Decide how this execution ends. From here on calls do nothing, and what the task returns is ignored."""
        if self.sealed:
            return
        self.sealed = True
        self._position_is_known = caught_up and not (self.sequencer.replaying or self.context.run.undo)
        if isinstance(ending, Exception):
            self._ending.set_exception(ending)
        else:
            self._ending.set_result(ending)
        self.sequencer.close()
        if self.block_timer:
            self.block_timer.cancel()
        for call in self.live.values():
            call.abandoned = True
            if call.worked:
                call.worked.cancel()
            if call.work_task and call.work_task is not self.root and not (call.in_thread or call.writing):
                call.work_task.cancel()
        if self.root and self.root is not asyncio.current_task():
            self.root.cancel()
            for branch in self.branches.alive - {asyncio.current_task()}:
                if not branch.cancelling() and self._has_the_run(branch):
                    branch.cancel()

    def _has_the_run(self, branch: Branch) -> bool:
        """A branch that has not may belong to a client that the task happened to open, and that other runs share."""
        return bool((run := run_within_reach(branch.get_coro())) and run._execution is self)

    def _fail_for_an_exit(self, error: BaseException, task: object) -> None:
        """Fails the run for an exit that would have ended the process. A step gets that of a task which it awaits."""
        if not self.sealed and (task is None or isinstance(task, Branch) or task in self.work_tasks):
            if isinstance(task, asyncio.Task) and task.done():
                task.exception()  # or asyncio would log it a second time
            log.warning("R%d failed: %s\n%s", self.context.run.id, type(error).__name__, task_frames(error))
            self.conclude(halting(*ending_for(error)))

    def conclude(self, ending: Ending) -> None:
        """Seals the execution when the task has ended or is idle. A reason to block outranks the given ending."""
        reason = self._blocker or self.unawaited_call
        self.seal(halting(State.BLOCKED, reason) if reason else ending, caught_up=True)

    @property
    def unawaited_call(self) -> Reason | None:
        """A call that was never awaited blocks the run, but holds up neither a stop nor an undo."""
        return None if self.context.mode is Mode.STOPPING or self.context.run.undo else self.unawaited.first

    async def finish_background_actions(self) -> None:
        """Waits, once the task has reached its end, for the actions that it started and never awaited."""
        if len(self.branches.alive) == 1 or self.context.mode is not Mode.LIVE:
            return
        self.is_ending = True
        await self.sequencer.catch_up(due=inf)
        while actions := self.repeats.in_background():
            async with actions[0].one_at_a_time:
                await self.require_open()

    def look_for_unawaited_calls(self, frames: Iterable[FrameType] = (), *, before_a_write: bool = False) -> None:
        """Searches the running task code, and the given frames, for calls that were made and never awaited."""
        running = filter(None, (entry.frame.live for entry in CallSite.here().stack if entry.frame.is_authors))
        self.unawaited.look_through(
            [*running, *filterfalse(is_plumbing, frames)], self.branches.alive, before_a_write=before_a_write
        )

    def block(self, reason: Reason, *, others_go_on: bool = False) -> None:
        """Blocks the run once its branches are idle. Without `others_go_on` they get a moment and start nothing."""
        if self.sealed or self.block_timer or (self._blocker and others_go_on):
            return
        self._blocker = reason
        if not others_go_on:
            ending = halting(State.BLOCKED, reason)
            self.block_timer = asyncio.get_running_loop().call_later(FINISH_BEFORE_BLOCKING, self.conclude, ending)
            for call in self.live.values():
                call.must_not_start = True
        self.sequencer.reset_idle()

    def stop(self) -> list[str]:
        """Seals the execution for a stop. Returns the names of the running calls, some of which may still go on."""
        if self._cancelled_by_stop is None:
            at_work = [call for call in self.live.values() if call.work_task and not call.suspended]
            self._cancelled_by_stop = [call.record.name for call in at_work if call.record.state is CallState.RUNNING]
            self.seal(run_state.requeue_after_shutdown)  # this ending is never applied, since a stop has its own
        return self._cancelled_by_stop

    def shut_down(self) -> None:
        self.seal(run_state.requeue_after_shutdown)
        if not self._shutting_down.done():
            self._shutting_down.set_result(None)

    def touch(self, *, within: float) -> None:
        """Stores the run's position soon, unless the execution is sealed or still replaying."""
        if not self.sealed and not self.sequencer.replaying:
            self.context.journal.write_soon(within)

    def store_title(self) -> None:
        """Stores the title that the task has given the run. Call it only once the task is past what is on record."""
        if self.context.mode is Mode.LIVE and (retitle := self.context.title.change(self.context.clock.now())):
            self.write_behind(retitle)

    async def require_open(self) -> None:
        if self.sealed:
            await self.refuse()

    def require_task_code(self, call: str) -> None:
        if (outer := inside_call.get()) and outer.context is self.context:
            raise RuntimeError(
                f"run.{call}() was called inside the step {outer.record.name!r}, which a replay skips. "
                "Call it from the task itself."
            )

    @contextmanager
    def running_agent(self, prefix: str) -> Iterator[None]:
        """Marks an agent as running. Its next call is slow to come, so the sequencer must wait longer for it."""
        if prefix in self._agents:
            raise ValueError(f"Two agents named {prefix[:-1]!r} are running at once. Give each its own name.")
        self._agents.add(prefix)
        self.sequencer.be_patient(PATIENCE, lambda: self._between_calls > 0)
        token = agent_of.set(asyncio.current_task())
        try:
            with self.counting_busy(1):
                yield
        finally:
            agent_of.reset(token)
            self._agents.remove(prefix)

    @contextmanager
    def counting_busy(self, branches: int) -> Iterator[None]:
        """Keeps the run from parking while an agent works between calls. A count of -1 lifts that during a call."""
        self._between_calls += branches
        self.reset_idle_if_waiting()
        try:
            yield
        finally:
            self._between_calls -= branches
            self.reset_idle_if_waiting()

    def stay_for(self, lease: CallKey, stays: bool) -> None:
        """Keeps the run from parking while a thread outlasts a `run.resource`, so that its end frees the resource."""
        if stays != (lease in self._stays_for):
            self._stays_for ^= {lease}
            self.sequencer.reset_idle()

    def wake_waiters(self) -> None:
        """Wakes every waiting call, so that each checks whether its answer, signal or resource has arrived."""
        for call in self.live.values():
            call.alarm.ring()

    def write_behind(self, operation: Operation[Any]) -> None:
        """Starts a write that nobody awaits. If it fails, the execution ends with its error."""

        def check(write: asyncio.Future[Any]) -> None:
            if isinstance(error := write.exception(), Exception):
                self.seal(error)

        self.context.journal.write(operation).add_done_callback(check)

    async def replay_if_a_cancelled_action_ended(self, name: str = "") -> None:
        """Waits for actions that the task cancelled in flight, and starts a new replay if one has a result.

        The task believes that they did not happen, so its fallback could pay twice. The replay gives it the result.
        """
        for call in self.repeats.cancelled_in_flight(name):
            async with call.one_at_a_time:
                if call.work_task:
                    await asyncio.wait([call.work_task])
            if call.record.sequence is not None:
                self.conclude(run_state.replay_again)
            await self.require_open()
        if any(record.sequence for record in self.joined_live):
            self.conclude(run_state.replay_again)
            await self.require_open()

    def _has_had_an_error(self) -> bool:
        return self.branches.has_cancelled or bool(self.branches.last_failure)

    def reset_idle_if_waiting(self) -> None:
        if self.live:
            self.sequencer.reset_idle()

    def _park_if_idle(self) -> None:
        """Parks the run if every open call waits for something outside. It is called when no branch can run."""
        if self.sealed or self._between_calls > 0 or self._stays_for or not 0 < len(self.live) == self.open_calls:
            return
        if not all(call.suspended for call in self.live.values()):
            return
        if any(call.writing for call in self.work_tasks.values()):  # the task cancelled an action, and may join it
            return
        if (self.context.mode is Mode.LIVE or self.idle) and self.branches.is_waiting_outside(
            run_name(self.context.run.id), self.sequencer.reset_idle
        ):
            return
        if self.idle and all(call.record.state is not CallState.WAITING for call in self.live.values()):
            return None if self.idle.done() else self.idle.set_result(None)
        given_up = [call.record for call in self.repeats.cancelled_in_flight("")]
        if any(record.sequence for record in self.joined_live + given_up):  # parked, it would wake on another path
            return self.conclude(run_state.replay_again)
        self._is_parking = True
        queueing = {key for key, call in self.live.items() if call.is_queueing}
        self.conclude(partial(run_state.park, waiting_on=set(self.live), queueing=queueing, leased=self.context.leased))

    async def refuse(self) -> NoReturn:
        # A call made while a cancellation is on its way out is tidying up, and its loop should end by itself.
        is_tidying = isinstance(sys.exception(), asyncio.CancelledError) and self._tidying_calls < MOST_TIDYING_CALLS
        self._tidying_calls += is_tidying
        if self.sealed and not is_tidying and isinstance(caller := agent_of.get() or asyncio.current_task(), Branch):
            for branch in self.branches.alive.intersection(caller.lineage()):
                branch.unwind()
        await asyncio.sleep(0)  # a task that swallows this and tries again must not freeze the loop
        raise Sealed

    async def _wind_down(self) -> None:
        """Waits for what cancelling cannot end, so that its result is recorded: actions, and threads for a while."""
        if not self.sealed:
            self.shut_down()
        inline = self.root.inline_call if self.root else None
        names: dict[Any, str] = {self.root: inline.record.name if inline else ""}
        names |= {work_task: call.record.name for work_task, call in self.work_tasks.items()}
        names |= {branch: "" for branch in self.branches.alive if branch.cancelling() and branch not in names}
        for task, name in names.items():
            if task and not task.done():
                task.add_done_callback(self.context.in_flight.begin(name, "code"))
        is_stop = self._cancelled_by_stop is not None  # a stop waits for threads anyway, so it keeps their results
        awaited: list[asyncio.Future[None]] = [
            task for task, call in self.work_tasks.items() if call.writing or is_stop
        ]
        if inline and is_stop:
            inline.worked = asyncio.get_running_loop().create_future()
            awaited.append(inline.worked)
        if awaited:
            ended = asyncio.gather(*awaited, return_exceptions=True)
            await asyncio.wait([ended, self._shutting_down], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
        if self.using_resources.going() and not (self._is_parking or self._blocker):  # this ending frees resources
            quiet = asyncio.ensure_future(self.using_resources.quiet())
            await asyncio.wait([quiet, self._shutting_down], return_when=asyncio.FIRST_COMPLETED)
            quiet.cancel()
        if not (pending := {task for task in names if task and not task.done()}):
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(WIND_DOWN_SECONDS):
                await asyncio.shield(asyncio.gather(*pending, return_exceptions=True))
        for task in pending:
            if task.cancel():
                if isinstance(task, Branch):
                    task.unwind()
                log.warning(
                    "R%d: code is still running %g s after the run paused", self.context.run.id, WIND_DOWN_SECONDS
                )
