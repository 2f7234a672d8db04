"""Takes one call of a task to its result: from the replay log if it is there, and otherwise by carrying it out.

The work of a call runs in an asyncio task of its own, and not in the task's branch that asked for it. The branch may be
cancelled, as by a timeout, but an action that has been sent must still be seen to its end and recorded. An async
step is cancelled with its branch anyway, so when the task has no other branch, the step runs inline.
"""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from handrail.runtime.base.loop_hooks import agent_of, task_owner
from handrail.runtime.base.names import AGAIN
from handrail.runtime.errors import ChangesRequested, CheckFailed, Expired, Overtaken, Rejected, StepFailed
from handrail.runtime.replay.branches import current_branch, site_of
from handrail.runtime.replay.context import Mode
from handrail.runtime.replay.execution import Execution, halting
from handrail.runtime.replay.fingerprints import of_arguments
from handrail.runtime.replay.live_call import Blocked, LiveCall, Suspended, Work, inside_call
from handrail.runtime.replay.repeats import CallSite, SharedCall
from handrail.runtime.state import cleanup, published_events
from handrail.runtime.state import inputs as input_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.notices import record_notice
from handrail.runtime.tracing import span
from handrail.runtime.values.codec import Unstorable
from handrail.storage.errors import StopAsked
from handrail.storage.records.calls import (
    JOINED,
    REACH_THE_OUTSIDE,
    WAITS,
    CallKind,
    CallRecord,
    CallState,
)
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import Cause, Reason, State
from handrail.storage.tables import calls, runs
from handrail.storage.transaction import Tx

REPLAYED_BETWEEN_YIELDS = 200


class CallRunner:
    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self._context = context = execution.context
        self._branches, self._repeats, self._sequencer = execution.branches, execution.repeats, execution.sequencer
        self._restart_is_unreported = context.run.interrupted is not None and context.mode is Mode.LIVE
        self._follows_crash = bool(context.run.interrupted and context.run.interrupted.is_charged)
        self._is_live = False
        """True once a call has been carried out, and none is left to replay."""
        self._last_due: LiveCall | None = None
        self._is_off_course = False
        """True once the task has made calls in the belief that an action did not happen. A replay may skip those."""

    async def call(
        self,
        kind: CallKind,
        name: str,
        digest: str,
        decode: Callable[[str], Any],
        work: Work,
        on_record: Callable[[], None],
        may_run_inline: bool = False,
        on_result: Callable[[CallRecord], Awaitable[None]] | None = None,
    ) -> Any:
        """Returns or raises the call's recorded outcome. If it has none yet, `work` produces it first."""
        execution, branches = self.execution, self._branches
        if execution.sealed:
            await execution.refuse()
        execution.require_task_code(kind)
        branches.calls_made += 1
        if kind in REACH_THE_OUTSIDE:
            branches.spoke_at = branches.calls_made
        if waiting := kind in WAITS and current_branch():
            waiting.is_in_a_wait = True
        depth = sys.get_coroutine_origin_tracking_depth()
        sys.set_coroutine_origin_tracking_depth(0)  # only the task's own coroutines need their lines noted
        try:
            if kind in JOINED:
                record = await self._call_or_join(kind, name, digest, work, on_record)
            else:
                record, is_new = self._identify(kind, name, digest)
                await self._obtain_result(record, is_new, work, on_record, None, may_run_inline)
        finally:
            sys.set_coroutine_origin_tracking_depth(depth)
        if waiting:
            waiting.is_in_a_wait = False
        if on_result:
            await on_result(record)
        if execution.sealed:
            await execution.refuse()
        try:
            if record.state is CallState.DONE:
                return decode(record.outcome or "null")
            raise _failure_of(record)
        except Unstorable as error:
            self._diverge(record, change="result", asked=kind, error=str(error))
            await execution.refuse()
        except Exception as error:
            branches.note_failure(error)
            raise

    def _identify(self, kind: CallKind, name: str, digest: str) -> tuple[CallRecord, bool]:
        """Returns the call's record, and whether it is new. If the call differs from it, this seals the execution."""
        log = self._context.log
        record, is_new = log.identify(kind, name, digest, self._sequencer.last_released)
        self._context.action_index.asked_for((name, record.occurrence))
        may_differ = log.moved.lost if is_new else record.kind is not kind or record.digest != digest
        if may_differ and (change := log.difference(record, is_new, kind, digest)):
            digests = {"was": of_arguments(record.digest), "now": of_arguments(digest)}
            moved = {"moved": log.moved.variables} if log.moved.variables else {}
            where = site_of(CallSite.here().stack).detail()
            self._diverge(record, change=change, asked=kind, **digests, **moved, **where)
        elif is_new and self._branches.has_cancelled and kind is not CallKind.ACT:
            record.provisional = bool(self._repeats.cancelled_in_flight(name))
            self._is_off_course |= record.provisional
        return record, is_new

    async def _call_or_join(
        self, kind: CallKind, name: str, digest: str, work: Work, on_record: Callable[[], None]
    ) -> CallRecord:
        """Makes a call, or joins an equal one that the task gave up (`repeats.py`).

        A call that joins gets no record of its own, since a replay in which nothing times out would not make it.
        """
        site, is_new = CallSite.here(), False
        may_repeat = not self._context.log.was_made_here(kind, name, digest, self._sequencer.last_released)
        if not (may_repeat and (shared := self._repeats.to_join(kind, name, digest, site))):
            if kind is CallKind.ACT:
                await self.execution.replay_if_a_cancelled_action_ended(name)
            is_another_matter = kind is CallKind.ASK and self._repeats.asks_about_something_else(name, digest, site)
            repeats = self._repeats.retried_by(name, digest, site) if may_repeat and kind is CallKind.ACT else None
            record, is_new = self._identify(kind, name + AGAIN * bool(repeats), digest)
            await self.execution.require_open()
            if is_another_matter and is_new:
                self.execution.write_behind(partial(input_state.drop_answers, run_id=self._context.run.id))
            self._repeats.add(name, shared := SharedCall(record, repeats=repeats))
        record, is_joined = shared.record, bool(shared.sites)
        if is_joined and kind is CallKind.ACT and shared.work_task:
            self.execution.joined_live.append(record)
        with self._repeats.asking(shared, site):
            async with shared.one_at_a_time:
                if shared.work_task:
                    await asyncio.wait([shared.work_task])
                await self._obtain_result(record, is_new, work, on_record, shared)
        if is_joined and self._is_off_course:
            self.execution.conclude(run_state.replay_again)
        return record

    def _obtain_result(
        self,
        record: CallRecord,
        is_new: bool,
        work: Work,
        on_record: Callable[[], None],
        shared: SharedCall | None,
        may_run_inline: bool = False,
    ) -> Awaitable[None]:
        if self.execution.sealed:
            return self.execution.refuse()
        if not is_new:
            on_record()
        is_joined = shared is not None and len(shared.sites) > 1
        if record.sequence is not None:
            return self._replay(record, record.sequence, is_counted=not is_joined)
        call = LiveCall(self._context, record, is_new, self._sequencer.reset_idle, on_record)
        if shared and shared.repeats:
            call.repeats = (shared.repeats, site_of(shared.sites[0].stack))
        return self._carry_out(call, partial(_after_saving, work) if is_joined else work, shared, may_run_inline)

    async def _replay(self, record: CallRecord, sequence: int, *, is_counted: bool) -> None:
        """A call that joins a finished one is not counted in the position a second time."""
        self.execution.open_calls += 1
        if is_counted:
            self._context.tracker.started(record)
        try:
            if is_counted and sequence % REPLAYED_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)  # a long replay must not starve the event loop
            ran_alone = not is_counted or self._context.log.ran_alone(record)
            await self._sequencer.release(sequence, alone=ran_alone and self._is_alone())
        finally:
            if is_counted:
                self._context.tracker.ended(record)
            self._close_call()

    async def _carry_out(self, call: LiveCall, work: Work, shared: SharedCall | None, may_run_inline: bool) -> None:
        execution, record, tracker = self.execution, call.record, self._context.tracker
        execution.open_calls += 1
        tracker.started(record)
        try:
            # Only a new call that follows another live one, with nothing amiss, has nothing to wait for or check.
            is_routine = call.is_new and self._is_live and record.kind not in REACH_THE_OUTSIDE
            is_amiss = execution.unawaited.first or execution.block_timer or execution.is_ending
            if not is_routine or is_amiss or self._context.title.wanted:
                work = await self._prepare(call, work)
            execution.live[call.key] = call
            tracker.stopwatch.call_began(record, is_new=call.is_new)
            root, work_task = execution.root, None
            is_lone = may_run_inline and len(self._branches.alive) == 1 and root is asyncio.current_task()
            try:
                if root and is_lone and not root.cancelling():
                    await root.run_inline(call, self._work(call, work))
                else:
                    work_task = self._start(call, work, shared)
                if work_task or (call.suspended and not execution.sealed):
                    call.worked = asyncio.get_running_loop().create_future()
                    await call.worked
                if call.commit:
                    await call.commit
            except asyncio.CancelledError:
                call.ignore_commit()
                if not execution.sealed:
                    self._withdraw(call)
                raise
            except Exception as error:  # from the database
                execution.seal(error)
            finally:
                del execution.live[call.key]
                tracker.stopwatch.call_ended(record)
                if work_task and work_task.done():
                    del execution.work_tasks[work_task]
                elif work_task:
                    work_task.add_done_callback(self._forget_work_task)
            if record.sequence is None or execution.sealed:
                await execution.refuse()
            if not self._is_live:
                self._note_first_result()
            await self._sequencer.release(record.sequence, alone=is_lone or self._is_alone())
        finally:
            if record.sequence is None and not execution.sealed:
                tracker.ended(record)
            self._close_call()

    async def _prepare(self, call: LiveCall, work: Work) -> Work:
        """Waits for the replay to catch up, and makes the checks that come before new work."""
        execution, record = self.execution, call.record
        due = record.answer["at"] if record.answer else record.wake_at
        try:
            await self._sequencer.catch_up(due=due)
        except asyncio.CancelledError:
            # A crash lost its withdrawal. What it was given must be back before the next wait takes something newer.
            is_open = (record.kind, record.state) == (CallKind.WAIT_FOR, CallState.WAITING)
            if is_open and self._context.mode is Mode.LIVE and not execution.sealed:
                self._withdraw(call)
            raise
        if record.kind in REACH_THE_OUTSIDE:
            execution.look_for_unawaited_calls(before_a_write=record.kind is CallKind.ACT)
        if reason := execution.unawaited_call:
            execution.block(reason)
        await execution.require_open()
        self._report_restart(record)
        if call.is_new:
            execution.store_title()
        call.follows_crash = self._follows_crash
        is_too_late = execution.is_ending and record.kind is not CallKind.ACT
        call.must_not_start = is_too_late or execution.block_timer is not None
        if due is not None and record.kind in WAITS and due <= call.clock.now():
            work, self._last_due = partial(_after_the_other, self._last_due, work), call
        return work

    def _note_first_result(self) -> None:
        if self._follows_crash and self._context.mode in (Mode.LIVE, Mode.UNDOING):
            self._follows_crash = False
            self.execution.write_behind(partial(runs.update, run_id=self._context.run.id, crashes=0))
        self._is_live = not self._follows_crash and self._context.log.is_past_record

    def _close_call(self) -> None:
        self.execution.open_calls -= 1
        if self.execution.open_calls:
            self._sequencer.reset_idle()

    def _start(self, call: LiveCall, work: Work, shared: SharedCall | None) -> asyncio.Task[None]:
        call.work_task = work_task = asyncio.Task(self._work(call, work), name=call.record.name)
        self.execution.work_tasks[work_task] = call
        if shared:
            shared.work_task = work_task
        return work_task

    async def _work(self, call: LiveCall, work: Work) -> None:
        inside_call.set(call)
        task_owner.set(None)
        try:
            call.require_go()
            with span(call.record.kind, self._context.run, call.record):
                await work(call)
        except Suspended as suspension:
            call.suspended = True  # the task gets no exception, so it cannot catch one and go on
            self._sequencer.reset_idle()
            if isinstance(suspension, Blocked):
                self.execution.block(suspension.reason, others_go_on=suspension.others_go_on)
        except StopAsked:
            self.execution.stop()
        except Exception as error:  # from the runtime or the database, since a step's own errors are recorded
            self.execution.seal(error)
        finally:
            call.note_decided()
            if call.abandoned:
                call.ignore_commit()
            if call.worked and not call.worked.done() and (call.abandoned or not call.suspended):
                call.worked.set_result(None)
            call.work_task = None  # this breaks a reference cycle, which would slow garbage collection

    def _forget_work_task(self, work_task: asyncio.Task[None]) -> None:
        del self.execution.work_tasks[work_task]
        self.execution.reset_idle_if_waiting()

    def _withdraw(self, call: LiveCall) -> None:
        """Withdraws a call whose branch the task has cancelled, as after a race. An action in flight goes on."""
        call.abandoned = True
        if call.writing:
            return
        if call.work_task:
            call.work_task.cancel()
        call.note_decided()
        self._context.journal.unsaved.pop(call.key, None)
        run, now = self._context.run, self._context.clock.now()

        def withdraw(tx: Tx) -> None:
            if (stored := calls.find(tx, run.id, *call.key)) and stored.sequence is None:
                cleanup.withdraw(tx, run, stored, now)

        self.execution.write_behind(withdraw)

    def _report_restart(self, record: CallRecord) -> None:
        if not self._restart_is_unreported:
            return
        self._restart_is_unreported = False
        run, now, tracker = self._context.run, self._context.clock.now(), self._context.tracker
        detail = {"after": run.interrupted, "done": tracker.planned_done, "planned": tracker.planned}

        def note(tx: Tx) -> None:
            runs.update_claimed(tx, run.id, run.claim, interrupted=None)
            record_notice(tx, run, EventKind.RESTARTED, now, detail, call=record)

        self.execution.write_behind(note)

    def _is_alone(self) -> bool:
        return self.execution.open_calls == 1 and self.execution.root in (asyncio.current_task(), agent_of.get())

    def _diverge(self, record: CallRecord, **detail: Any) -> None:
        detail |= {"recorded": record.kind, "new_code": self._context.run.code_changed}
        reason = Reason(cause=Cause.DIVERGED, name=record.name, occurrence=record.occurrence, detail=detail)
        self.execution.seal(halting(State.BLOCKED, reason))


def _failure_of(record: CallRecord) -> Exception:
    """Returns the exception that stands for a recorded failure."""
    error = json.loads(record.outcome or "null")
    failure: StepFailed | Rejected | Expired
    if record.kind is CallKind.REVIEW and error["state"] == ReviewState.OVERTAKEN:
        return Overtaken()
    if record.kind is CallKind.REVIEW and error["state"] != ReviewState.EXPIRED:
        refusal = ChangesRequested if error["state"] == ReviewState.CHANGES else Rejected
        failure = refusal(record.name, error["by"], error["comment"])
    elif record.kind in (CallKind.ASK, CallKind.WAIT_FOR, CallKind.REVIEW):
        failure = Expired(record.name)
        failure._kind = "event" if published_events.is_awaited_by(record) else record.kind.value
    else:
        kind = CheckFailed if record.kind is CallKind.VERIFY else StepFailed
        failure = kind(record.name, error["type"] or kind.__name__, error["message"])
        failure._sort = error.get("sort")
    failure._occurrence = record.occurrence
    return failure


async def _after_the_other(earlier: LiveCall | None, work: Work, call: LiveCall) -> None:
    """Makes waits that fell due while the run was parked end in order, however long each takes to read."""
    if earlier:
        await earlier.decided()
    await work(call)


async def _after_saving(work: Work, call: LiveCall) -> None:
    """Stores a joined wait again before its work, since its row was withdrawn when the task cancelled it."""
    if call.record.state is CallState.WAITING:
        await call.save()
    await work(call)
