"""Runs a task function once, from the top, until the run ends, parks, blocks or is interrupted."""

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from math import inf
from types import FrameType
from typing import Any, NoReturn

from handrail.runtime.base.in_flight import InFlight
from handrail.runtime.base.loop_hooks import agent_of, task_owner
from handrail.runtime.base.names import AGAIN
from handrail.runtime.ids import run_name
from handrail.runtime.replay.branches import Branches, current_branch, site_of
from handrail.runtime.replay.journal import Journal
from handrail.runtime.replay.live_call import Blocked, LiveCall, Suspended, Work, inside_call
from handrail.runtime.replay.outcomes import outcome_of
from handrail.runtime.replay.repeats import JOINED, CallSite, Repeats, SharedCall
from handrail.runtime.replay.sequencer import Sequencer
from handrail.runtime.replay.unawaited import Unawaited
from handrail.runtime.state import cleanup
from handrail.runtime.state import inputs as input_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.cleanup import CallKey
from handrail.runtime.state.notices import record_notice
from handrail.runtime.state.runs import Ending
from handrail.runtime.tracing import span
from handrail.runtime.values.codec import Unstorable
from handrail.storage.errors import StopAsked
from handrail.storage.records.calls import CallKind, CallRecord, CallState
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Cause, Interruption, Reason, State
from handrail.storage.tables import calls, runs
from handrail.storage.transaction import Operation, Tx

log = logging.getLogger(__name__)

PATIENCE = 1.0
WIND_DOWN_SECONDS = 5.0
FINISH_BEFORE_BLOCKING = 1.0
"""What other branches have under way gets this long, so that the counts in a batch are not left half made."""
REPLAYED_BETWEEN_YIELDS = 200
_REWORDED_FREELY = (CallKind.SAY, CallKind.REVIEW)
"""A changed message is not posted again, and a refusal is not asked for again. Neither is a reason to block."""
_WAITS = (CallKind.SLEEP, CallKind.WAIT_FOR, CallKind.ASK, CallKind.REVIEW)
_REACH_THE_OUTSIDE = (CallKind.ACT, CallKind.SAY)


class Sealed(asyncio.CancelledError):
    """This execution is over, so the call did nothing."""


def halting(state: State, reason: Reason) -> Ending:
    return partial(run_state.halt, state=state, reason=reason)


class Execution:
    def __init__(self, journal: Journal, package: str) -> None:
        """`package` is the one that the task is in."""
        self.journal = journal
        self.unawaited = Unawaited(lambda: not journal.is_past_record, self._has_had_an_error)
        self.branches = Branches(self.unawaited.note_started, package)
        self.repeats = Repeats(self.branches)
        # After a deploy a result that nobody asks for is most likely a removed step, and not worth waiting for.
        patience = 0 if journal.run.code_changed else PATIENCE
        self.sequencer = Sequencer(journal.sequences, self.branches, patience=patience, on_quiet=self._park_if_idle)
        self._ending: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        self._root: asyncio.Task[None] | None = None
        self._open_calls = 0
        self._between_calls = 0
        self._agents: set[str] = set()
        self.using_resources = InFlight()
        self._stays_for: set[CallKey] = set()
        self._is_parking = False
        self._live: dict[CallKey, LiveCall] = {}
        self._workers: dict[asyncio.Task[None], LiveCall] = {}
        self._blocker: Reason | None = None
        self._holding: asyncio.TimerHandle | None = None
        self._shutting_down: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._restart_untold = journal.run.interrupted is not None and not journal.surveying
        self._follows_crash = journal.run.interrupted not in (None, Interruption.SHUTDOWN)
        self._position_is_known = False
        self._cancelled_by_stop: list[str] | None = None
        self._last_due: LiveCall | None = None
        self._is_off_course = False
        """The task has made calls in the belief that an action did not happen, which a replay may not make."""
        self._joined_live: list[CallRecord] = []
        """Actions whose results a replay gives at once. Only that shows whether the task means a second one too."""
        self._is_ending = False
        self.sealed = False

    async def run(self, body: Callable[[], Awaitable[Ending]]) -> bool:
        """Returns once the run's new state is durable: True if, instead, it is in the middle of a stop."""

        async def root() -> None:
            try:
                self.conclude(await body())
            except Exception as error:
                self.seal(error)

        self._root = self.branches.start(root())
        try:
            ending = await asyncio.shield(self._ending)
        finally:
            await self._wind_down()
        now, claimed = self.journal.clock.now(), self.journal.run

        def end(tx: Tx) -> bool:
            run = run_state.still_claimed(tx, claimed)
            if self._position_is_known:
                runs.update(tx, run.id, position=position)
            (cleanup.release_attempts if run.stop else ending)(tx, run, now)
            return run.stop is not None

        position = self.journal.tracker.position_json()
        return await self.journal.store.write(end)

    def seal(self, ending: Ending | Exception, *, caught_up: bool = False) -> None:
        """Decide how this execution ends. From here on calls do nothing, and what the task returns is ignored."""
        if self.sealed:
            return
        self.sealed = True
        self._position_is_known = caught_up and not self.sequencer.replaying
        if isinstance(ending, Exception):
            self._ending.set_exception(ending)
        else:
            self._ending.set_result(ending)
        self.sequencer.close()
        if self._holding:
            self._holding.cancel()
        for call in self._live.values():
            call.abandoned = True
            if call.worker and not (call.in_thread or call.writing):
                call.worker.cancel()
            call.worked.cancel()
        if self._root and self._root is not asyncio.current_task():
            self._root.cancel()

    def conclude(self, ending: Ending) -> None:
        """The task has come to an end, or to rest. If any branch has blocked, that is what counts."""
        reason = self._blocker or (None if self.journal.is_for_a_stop else self.unawaited.first)
        self.seal(halting(State.BLOCKED, reason) if reason else ending, caught_up=True)

    async def finish_background_actions(self) -> None:
        """The task has reached its end. An action that it started and left to itself is seen through first."""
        if len(self.branches.alive) == 1 or self.journal.surveying:
            return
        self._is_ending = True
        await self.sequencer.catch_up(due=inf)
        while actions := self.repeats.in_background():
            async with actions[0].one_at_a_time:
                await self.require_open()

    def look_for_unawaited_calls(self, frames: Iterable[FrameType] = (), *, before_a_write: bool = False) -> None:
        """In the code that is running, and in these frames."""
        running = filter(None, (entry.frame.live for entry in CallSite.here().stack if entry.frame.is_authors))
        self.unawaited.look_through([*running, *frames], self.branches.alive, before_a_write=before_a_write)

    def block(self, reason: Reason, *, others_go_on: bool = False) -> None:
        """Once the other branches are idle. Unless they may go on, they start nothing new and get only a moment."""
        if self.sealed or self._holding or (self._blocker and others_go_on):
            return
        self._blocker = reason
        if not others_go_on:
            ending = halting(State.BLOCKED, reason)
            self._holding = asyncio.get_running_loop().call_later(FINISH_BEFORE_BLOCKING, self.conclude, ending)
            for call in self._live.values():
                call.held = True
        self._stir()

    def stop(self) -> list[str]:
        """Returns the names of the calls that were at work, some of which cancelling may not reach."""
        if self._cancelled_by_stop is None:
            at_work = [call for call in self._live.values() if call.worker and not call.suspended]
            self._cancelled_by_stop = [call.record.name for call in at_work if call.record.state is CallState.RUNNING]
            self.seal(run_state.requeue_after_shutdown)  # never applied: the stop has its own ending
        return self._cancelled_by_stop

    def shut_down(self) -> None:
        self.seal(run_state.requeue_after_shutdown)
        if not self._shutting_down.done():
            self._shutting_down.set_result(None)

    def touch(self, *, within: float) -> None:
        """Store the position soon, unless it is only being replayed."""
        if not self.sealed and not self.sequencer.replaying:
            self.journal.touch(within=within)

    async def require_open(self) -> None:
        if self.sealed:
            await self._refuse()

    def require_task_code(self, call: str) -> None:
        if (outer := inside_call.get()) and outer.journal is self.journal:
            raise RuntimeError(
                f"run.{call}() was called inside the step {outer.record.name!r}, which a replay skips. "
                "Call it from the task itself."
            )

    @contextmanager
    def running_agent(self, prefix: str) -> Iterator[None]:
        """It makes its calls one at a time, from tasks of its own, and is slow to come to the next."""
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
        """An agent takes many turns of the loop from one call to the next, and the run must not park meanwhile."""
        self._between_calls += branches
        self._stir_if_waiting()
        try:
            yield
        finally:
            self._between_calls -= branches
            self._stir_if_waiting()

    def stay_for(self, block: CallKey, stays: bool) -> None:
        """A thread has outlasted a resource's block, and a parked run could not free that when the thread ends."""
        if stays != (block in self._stays_for):
            self._stays_for ^= {block}
            self._stir()

    def wake_waiters(self) -> None:
        """Something has arrived for one of the waits."""
        for call in self._live.values():
            call.alarm.ring()

    def write_behind(self, operation: Operation[Any]) -> None:
        """Nobody waits for this write, but the execution must not outlive its failure."""

        def check(write: asyncio.Future[Any]) -> None:
            if isinstance(error := write.exception(), Exception):
                self.seal(error)

        self.journal.write(self.journal.entry(), operation).add_done_callback(check)

    async def call(
        self,
        kind: CallKind,
        name: str,
        digest: str,
        decode: Callable[[str], Any],
        work: Work,
        on_record: Callable[[], None],
    ) -> Any:
        """The recorded outcome of this call, after `work` has produced it if need be."""
        if self.sealed:
            await self._refuse()
        self.require_task_code(kind)
        self.branches.calls_made += 1
        if kind in _REACH_THE_OUTSIDE:
            self.branches.spoke_at = self.branches.calls_made
        if waiting := kind in _WAITS and current_branch():
            waiting.is_in_a_wait = True
        depth = sys.get_coroutine_origin_tracking_depth()
        sys.set_coroutine_origin_tracking_depth(0)  # only the task's own coroutines need their lines noted
        try:
            if kind in JOINED:
                record = await self._call_or_join(kind, name, digest, work, on_record)
            else:
                record, is_new = await self._identify(kind, name, digest)
                await self._obtain_result(record, is_new, work, on_record)
        finally:
            sys.set_coroutine_origin_tracking_depth(depth)
        if waiting:
            waiting.is_in_a_wait = False
        if self.sealed:
            await self._refuse()
        try:
            return outcome_of(record, decode)
        except Unstorable as error:
            await self._diverge(record, change="result", asked=kind, error=str(error))
        except Exception as error:
            self.branches.note_failure(error)
            raise

    async def _identify(self, kind: CallKind, name: str, digest: str) -> tuple[CallRecord, bool]:
        record, is_new = self.journal.identify(kind, name, digest, self.sequencer.last_released)
        if record.kind is not kind or (record.digest != digest and kind not in _REWORDED_FREELY):
            change = "arguments" if record.kind is kind else "kind"
            await self._diverge(record, change=change, asked=kind, was=record.digest, now=digest)
        if is_new and self.repeats.cancelled_in_flight(name) and kind is not CallKind.ACT:
            record.provisional = self._is_off_course = True
        return record, is_new

    async def _call_or_join(
        self, kind: CallKind, name: str, digest: str, work: Work, on_record: Callable[[], None]
    ) -> CallRecord:
        """A call that is joined takes no place of its own in the log, which a replay with no retry would lack."""
        site, is_new = CallSite.here(), False
        may_repeat = not self.journal.was_made_here(kind, name, digest, self.sequencer.last_released)
        if not (may_repeat and (shared := self.repeats.to_join(kind, name, digest, site))):
            if kind is CallKind.ACT:
                await self.replay_if_one_has_landed(name)
            is_another_matter = kind is CallKind.ASK and self.repeats.asks_about_something_else(name, digest, site)
            repeats = self.repeats.retried_by(name, digest, site) if may_repeat and kind is CallKind.ACT else None
            record, is_new = await self._identify(kind, name + AGAIN * bool(repeats), digest)
            if is_another_matter and is_new:
                self.write_behind(partial(input_state.drop_answers, run_id=self.journal.run.id))
            self.repeats.add(name, shared := SharedCall(record, repeats=repeats))
        record, is_joined = shared.record, bool(shared.sites)
        if is_joined and kind is CallKind.ACT and shared.worker:
            self._joined_live.append(record)
        with self.repeats.asking(shared, site):
            async with shared.one_at_a_time:
                if shared.worker:
                    await asyncio.wait([shared.worker])
                await self._obtain_result(record, is_new, work, on_record, shared)
        if is_joined and self._is_off_course:
            self.conclude(run_state.replay_again)
        return record

    async def replay_if_one_has_landed(self, name: str = "") -> None:
        """A fallback would double the action that the task gave up. A replay gives the task that one's result."""
        for call in self.repeats.cancelled_in_flight(name):
            async with call.one_at_a_time:
                if call.worker:
                    await asyncio.wait([call.worker])
            if call.record.sequence is not None:
                self.conclude(run_state.replay_again)
            await self.require_open()
        if any(record.sequence for record in self._joined_live):
            self.conclude(run_state.replay_again)
            await self.require_open()

    async def _obtain_result(
        self,
        record: CallRecord,
        is_new: bool,
        work: Work,
        on_record: Callable[[], None],
        shared: SharedCall | None = None,
    ) -> None:
        is_joined = bool(shared and len(shared.sites) > 1)
        is_counted = not (is_joined and record.sequence)
        if not is_new:
            on_record()
        self._open_calls += 1
        if is_counted:
            self.journal.tracker.started(record)
        try:
            if record.sequence is None:
                call = LiveCall(self.journal, record, is_new=is_new, on_suspend=self._stir, on_record=on_record)
                if shared and shared.repeats:
                    call.repeats = (shared.repeats, site_of(shared.sites[0].stack))
                await self._carry_out(call, partial(_after_saving, work) if is_joined else work, shared)
            elif is_counted:
                await self._replay(record, record.sequence)
            else:
                await self.sequencer.release(record.sequence, alone=self._is_alone())
        finally:
            self._open_calls -= 1
            if record.sequence is None and not self.sealed:
                self.journal.tracker.ended(record)
            if self._open_calls:
                self._stir()

    async def _replay(self, record: CallRecord, sequence: int) -> None:
        if sequence % REPLAYED_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)  # a long replay must not hold up questions
        try:
            await self.sequencer.release(sequence, alone=self._is_alone() and self.journal.ran_alone(record))
        finally:
            self.journal.tracker.ended(record)

    async def _carry_out(self, call: LiveCall, work: Work, shared: SharedCall | None) -> None:
        record = call.record
        due = record.answer["at"] if record.answer else record.wake_at
        await self.sequencer.catch_up(due=due)
        if record.kind in _REACH_THE_OUTSIDE:
            self.look_for_unawaited_calls(before_a_write=record.kind is CallKind.ACT)
        if self.unawaited.first and not self.journal.is_for_a_stop:
            self.block(self.unawaited.first)
        if self.sealed:
            await self._refuse()
        self._tell_of_restart(record)
        call.follows_crash = self._follows_crash
        call.held = bool(self._holding) or (self._is_ending and record.kind is not CallKind.ACT)
        if due is not None and record.kind in _WAITS and due <= call.clock.now():
            work, self._last_due = partial(_after_the_other, self._last_due, work), call
        self._live[call.key] = call
        call.worker = worker = asyncio.Task(self._work(call, work), name=record.name)
        self._workers[worker] = call
        if shared:
            shared.worker = worker
        try:
            await call.worked
        except asyncio.CancelledError:
            if not self.sealed:
                self._withdraw(call, worker)
            raise
        finally:
            del self._live[call.key]
            self._workers.pop(worker) if worker.done() else worker.add_done_callback(self._forget_worker)
        if call.record.sequence is None or self.sealed:
            await self._refuse()
        if self._follows_crash and not self.journal.surveying:
            self._follows_crash = False
            self.write_behind(partial(runs.update, run_id=self.journal.run.id, crashes=0))
        await self.sequencer.release(call.record.sequence, alone=self._is_alone())

    async def _work(self, call: LiveCall, work: Work) -> None:
        inside_call.set(call)
        task_owner.set(None)
        try:
            call.require_go()
            with span(call.record.kind, self.journal.run, call.record):
                await work(call)
        except Suspended as held:
            call.suspended = True  # for good: the task is not told, so it cannot catch it
            self._stir()
            if isinstance(held, Blocked):
                self.block(held.reason, others_go_on=held.others_go_on)
        except StopAsked:
            self.stop()
        except Exception as error:  # ours or the database's: a step's own errors have been recorded by now
            self.seal(error)
        finally:
            call.note_decided()
            if not call.worked.done() and not call.suspended:
                call.worked.set_result(None)
            call.worker = None  # the task's context refers back to the call, and a cycle a step means long collections

    def _forget_worker(self, worker: asyncio.Task[None]) -> None:
        del self._workers[worker]
        self._stir_if_waiting()

    def _withdraw(self, call: LiveCall, worker: asyncio.Task[None]) -> None:
        """The task cancelled the branch, as after a race."""
        call.abandoned = True
        if call.writing:
            return
        worker.cancel()
        call.note_decided()
        self.journal.withdraw(call.key)
        run, now = self.journal.run, self.journal.clock.now()

        def withdraw(tx: Tx) -> None:
            if (stored := calls.find(tx, run.id, *call.key)) and stored.sequence is None:
                cleanup.withdraw(tx, run, stored, now)

        self.write_behind(withdraw)

    def _tell_of_restart(self, record: CallRecord) -> None:
        if not self._restart_untold:
            return
        self._restart_untold = False
        run, now, tracker = self.journal.run, self.journal.clock.now(), self.journal.tracker
        detail = {"after": run.interrupted, "done": tracker.planned_done, "planned": tracker.planned}

        def note(tx: Tx) -> None:
            runs.update_claimed(tx, run.id, run.claim, interrupted=None)
            record_notice(tx, run, EventKind.RESTARTED, now, detail, call=record)

        self.write_behind(note)

    def _has_had_an_error(self) -> bool:
        return self.branches.has_cancelled or bool(self.branches.failure)

    def _is_alone(self) -> bool:
        return self._open_calls == 1 and self._root in (asyncio.current_task(), agent_of.get())

    def _stir(self) -> None:
        self.sequencer.reset_idle()

    def _stir_if_waiting(self) -> None:
        if self._live:
            self._stir()

    def _park_if_idle(self) -> None:
        """No branch can run at this moment. None ever will by itself if every call that is open waits for a wake-up."""
        if self.sealed or self._between_calls > 0 or self._stays_for or not 0 < len(self._live) == self._open_calls:
            return
        if not all(call.suspended for call in self._live.values()):
            return
        if any(call.writing for call in self._workers.values()):  # the task has cancelled it, and may be joining it
            return
        if not self.journal.surveying and self.branches.is_waiting_outside(run_name(self.journal.run.id), self._stir):
            return
        given_up = [call.record for call in self.repeats.cancelled_in_flight("")]
        if any(record.sequence for record in self._joined_live + given_up):  # or its next waking would take a new path
            return self.conclude(run_state.replay_again)
        self._is_parking = True
        queueing = {key for key, call in self._live.items() if call.is_queueing}
        self.conclude(
            partial(run_state.park, waiting_on=set(self._live), queueing=queueing, claimed=self.journal.claimed)
        )

    async def _diverge(self, record: CallRecord, **detail: Any) -> NoReturn:
        detail |= {"recorded": record.kind, "new_code": self.journal.run.code_changed}
        reason = Reason(cause=Cause.DIVERGED, name=record.name, occurrence=record.occurrence, detail=detail)
        self.seal(halting(State.BLOCKED, reason))
        await self._refuse()

    async def _refuse(self) -> NoReturn:
        await asyncio.sleep(0)  # a task that swallows this and tries again must not freeze the loop
        raise Sealed

    async def _wind_down(self) -> None:
        """An action gets until its timeout, and a thread a while, since neither is cancelled. Results are recorded."""
        if not self.sealed:
            self.shut_down()
        names = {self._root: ""} | {worker: call.record.name for worker, call in self._workers.items()}
        for task, name in names.items():
            if task and not task.done():
                task.add_done_callback(self.journal.in_flight.begin(name, "code"))
        is_stop = self._cancelled_by_stop is not None  # which must outlast a thread anyway, and may as well its result
        if awaited := [worker for worker, call in self._workers.items() if call.writing or is_stop]:
            ended = asyncio.gather(*awaited, return_exceptions=True)
            await asyncio.wait([ended, self._shutting_down], return_when=asyncio.FIRST_COMPLETED)  # type: ignore[type-var]
        if self.using_resources.going() and not (self._is_parking or self._blocker):  # this ending frees them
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
                log.warning(
                    "R%d: code is still running %g s after the run paused", self.journal.run.id, WIND_DOWN_SECONDS
                )


async def _after_the_other(earlier: LiveCall | None, work: Work, call: LiveCall) -> None:
    """Of two waits that fell due while the run was away, the earlier wins, however long it takes to read."""
    if earlier:
        await earlier.decided()
    await work(call)


async def _after_saving(work: Work, call: LiveCall) -> None:
    """Its row was withdrawn when the task cancelled it."""
    if call.record.state is CallState.WAITING:
        await call.save()
    await work(call)
