"""Executes one claimed run as far as it will go, and sees a stop through if one is asked for."""

import asyncio
import logging
import traceback
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from handrail.runtime import budget
from handrail.runtime.base.clock import Clock
from handrail.runtime.base.in_flight import InFlight
from handrail.runtime.base.loop_hooks import following_task_code
from handrail.runtime.base.supervisor import Supervisor
from handrail.runtime.base.thread_marks import current_run
from handrail.runtime.base.threads import in_thread, on_thread
from handrail.runtime.base.tracebacks import free_locals
from handrail.runtime.calls import stop_inspection
from handrail.runtime.calls.undo import Rollback
from handrail.runtime.estimates.stopwatch import Stopwatch
from handrail.runtime.failures import ending_for, task_frames
from handrail.runtime.ids import run_name
from handrail.runtime.replay.action_index import ActionIndex
from handrail.runtime.replay.context import ExecutionContext, Mode
from handrail.runtime.replay.dry_run import DryRun
from handrail.runtime.replay.execution import Execution, halting
from handrail.runtime.replay.journal import Journal
from handrail.runtime.replay.live_call import inside_call
from handrail.runtime.replay.log import ReplayLog
from handrail.runtime.replay.position import PositionTracker
from handrail.runtime.replay.title import Title
from handrail.runtime.roles import Roles
from handrail.runtime.run import Run, calls_of
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.runs import Ending
from handrail.runtime.task import Task
from handrail.runtime.tracing import span
from handrail.runtime.values.changes import ChangeLog
from handrail.runtime.values.codec import Unstorable
from handrail.runtime.values.files import File, check_files, files_from, files_in_json, put_blob
from handrail.runtime.worker.stop import StopSequence
from handrail.storage.errors import Fenced, StorageError
from handrail.storage.records.actions import ActionRecord, ActionState
from handrail.storage.records.calls import CallRecord
from handrail.storage.records.events import EventKind
from handrail.storage.records.resources import QueueEntry
from handrail.storage.records.runs import Cause, Reason, RunData, RunRecord, State
from handrail.storage.store import Store
from handrail.storage.tables import actions, calls, events, resource_queue, runs
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

CALLS_A_READ = 500
SHORT_LOG = 50
"""A log with fewer calls is read on the event loop. On a busy worker, a trip to a thread takes much longer."""


class RunExecutor:
    def __init__(
        self, store: Store, clock: Clock, tasks: Mapping[str, Task], roles: Roles, run: RunRecord, in_flight: InFlight
    ) -> None:
        self.run = run
        self._store = store
        self._clock = clock
        self._roles = roles
        self._in_flight = in_flight
        self._task = tasks.get(run.task)
        self._execution: Execution | None = None
        self._sequence: StopSequence | None = None
        self._rollback: Rollback | None = None
        self._interrupted: Ending | None = None

    async def __call__(self) -> None:
        on_thread.set(lambda: self._in_flight.begin(call.record.name if (call := inside_call.get()) else "", "thread"))
        current_run.set(self.run.id)
        try:
            with span("advance", self.run):
                if self.run.stop or await self._execute():
                    await self.stop().finish(self._inspect)
        finally:
            if self._sequence:
                self._sequence.abandon()

    @property
    def is_stopping(self) -> bool:
        return bool(self._sequence or self.run.stop)

    def wake_waiters(self) -> None:
        if self._execution:
            self._execution.wake_waiters()

    def stop(self) -> StopSequence:
        """Begins the stop sequence, if it has not begun. Call it only once the stop is stored."""
        if self._sequence is None:
            cancelled = self._execution.stop() if self._execution else []
            self._sequence = StopSequence(self._store, self._clock, self.run, self._in_flight, cancelled)
        if self._interrupted:
            self._sequence.abandon()
        return self._sequence

    def interrupt(self, ending: Ending = run_state.requeue_after_shutdown) -> None:
        """Ends the execution, or abandons the stop sequence, so that the next worker can carry on cleanly."""
        self._interrupted = self._interrupted or ending
        if self._execution:
            self._execution.seal(self._interrupted)
            self._execution.shut_down()
        if self._sequence:
            self._sequence.abandon()

    async def dry_run(self) -> DryRun:
        """Replays the run and makes no new call. It writes the run's state, so use it only on a copy of the data."""
        self.run = await self._store.write(partial(run_state.pretend_running, run=self.run))
        execution, data, files = await self._prepare(Mode.DRY_RUN)
        with following_task_code():
            await self._run(execution, data, files)
        return DryRun(execution.context, (await self._store.read(partial(runs.get, run_id=self.run.id))).reason)

    async def _execute(self) -> bool:
        """Executes the task. Returns True if a stop was asked for, in which case the run is still ours to finish."""
        execution, data, files = await self._prepare(Mode.UNDOING if self.run.undo else Mode.LIVE)
        if execution.context.run.stop or self._sequence:
            return True
        deadline = None
        if budget.deadline_of(self.run) is not None:
            deadline = Supervisor(f"The deadline of R{self.run.id}").start(partial(self._enforce_deadline, execution))
        try:
            return await self._run(execution, data, files)
        finally:
            if deadline:
                deadline.cancel()

    async def _inspect(self) -> dict[str, Any]:
        report: dict[str, Any] = {"items": None, "advice": self._task.advice if self._task else None}
        # This read goes through the writer, so that it comes after the receipt of an action that has only just landed.
        if not await self._store.write(
            lambda tx: stop_inspection.is_worthwhile(tx, run_state.still_claimed(tx, self.run))
        ):
            return report
        execution, data, files = await self._prepare(Mode.STOPPING)
        limit = asyncio.create_task(self._clock.sleep(stop_inspection.TIME_LIMIT))
        limit.add_done_callback(lambda _: execution.seal(run_state.requeue_after_shutdown))
        try:
            await self._run(execution, data, files)
            unknown = await self._store.read(lambda tx: actions.in_state(tx, self.run.id, ActionState.UNKNOWN))
            if not self.run.undo and (
                items := stop_inspection.item_list(execution.context, [action.name for action in unknown])
            ):
                name = f"{run_name(self.run.id)}-items.txt"
                report["items"] = await in_thread(put_blob, self._store.files, name, items + "\n")
        except Fenced:
            raise
        except Exception:  # the stop matters more than the detail of its report
            log.exception("R%d could not be looked over as it stopped", self.run.id)
        finally:
            limit.cancel()
        return report

    async def _prepare(self, mode: Mode) -> tuple[Execution, RunData, list[File]]:
        task, run_id = self._task, self.run.id
        is_new = self.run.claim == 1 and mode is Mode.LIVE and not self.run.forked_from  # so there is little to read
        if task and task.code_digest != self.run.code_digest:
            is_new = False
            await self._store.write(partial(self._note_new_code, task.code_digest, self._clock.now()))
        recorded = [] if is_new else await self._read_log()

        def read(tx: Tx) -> tuple[RunRecord, RunData, list[ActionRecord], list[QueueEntry]]:
            if is_new and (data := runs.data_while_running(tx, self.run)):
                return self.run, data, [], []
            run, data = run_state.still_claimed(tx, self.run), runs.data(tx, run_id)
            return run, data, actions.needed_for_replay(tx, run_id), resource_queue.of_run(tx, run_id)

        reader = self._store.quick_read if len(recorded) < SHORT_LOG else self._store.read
        run, data, known, queue_entries = await reader(read)
        last_sequence = max((call.sequence or 0 for call in recorded), default=0)
        if run.undo:
            self._rollback = await self._store.read(partial(Rollback, run_id, recorded))
            recorded = self._rollback.part_of_log()
        stopwatch = Stopwatch(run, self._clock.now, data.input_digest, replays=bool(recorded))
        self.run, tracker = run, PositionTracker(data.carried, stopwatch)
        context = ExecutionContext(
            store=self._store,
            clock=self._clock,
            run=run,
            mode=mode,
            log=ReplayLog(run, self._clock, recorded, last_sequence),
            journal=Journal(self._store, self._clock, run, tracker),
            action_index=ActionIndex(run, recorded, known),
            tracker=tracker,
            title=Title(run, data),
            changes=task.changes if task else ChangeLog(run.task),
            roles=self._roles,
            started_by=task.started_by if task else None,
            is_open_to_guests=bool(task and task.guests),
            in_flight=self._in_flight,
            input_digest=data.input_digest,
            queued={(entry.name, entry.occurrence) for entry in queue_entries},
        )
        stored = [data.input, *(call.outcome for call in recorded if not call.provisional)]
        package = str(task and task.fn.__module__).partition(".")[0]
        return Execution(context, package), data, files_in_json(stored) if mode is Mode.LIVE else []

    async def _run(self, execution: Execution, data: RunData, files: list[File]) -> bool:
        self._execution = execution
        if self._interrupted:
            self.interrupt()
        with files_from(self._store.files):
            return await execution.run(partial(self._call_task, execution, data, files))

    async def _enforce_deadline(self, execution: Execution) -> None:
        run = execution.context.run
        while run.deadline and not budget.is_overdue(run, self._clock.now()):
            await self._clock.sleep(run.deadline - self._clock.now())
            with suppress(StorageError):  # a person may have raised it meanwhile
                run.deadline = (await self._store.read(partial(runs.get, run_id=run.id))).deadline
        execution.block(budget.spent(run, "deadline"))

    async def _read_log(self) -> list[CallRecord]:
        """Reads the replay log a page at a time, so that other reads get their turn on the connection."""
        read_page = partial(calls.page_of_run, run_id=self.run.id)
        recorded = await self._store.quick_read(partial(read_page, after=("", 0), limit=SHORT_LOG))
        is_whole = len(recorded) < SHORT_LOG
        while not is_whole:
            after = (recorded[-1].name, recorded[-1].occurrence)
            recorded += (page := await self._store.read(partial(read_page, after=after, limit=CALLS_A_READ)))
            is_whole = len(page) < CALLS_A_READ
        return recorded

    def _note_new_code(self, digest: str, now: float, tx: Tx) -> None:
        if not runs.update_claimed(tx, self.run.id, self.run.claim, code_digest=digest, code_changed=1):
            raise Fenced
        events.append(tx, self.run.id, EventKind.CODE_CHANGED, now, {"was": self.run.code_digest, "now": digest})

    async def _call_task(self, execution: Execution, data: RunData, files: list[File]) -> Ending:
        if self._task is None:
            return halting(State.BLOCKED, Reason(cause=Cause.TASK_MISSING, detail={"task": self.run.task}))
        if self._task.version != self.run.version:
            versions = {"was": self.run.version, "now": self._task.version}
            return halting(State.BLOCKED, Reason(cause=Cause.VERSION_CHANGED, detail=versions))
        try:
            arguments = self._task.arguments(data)
        except Unstorable as error:
            return halting(State.BLOCKED, Reason(cause=Cause.INPUT_INVALID, detail={"message": str(error)}))
        run = Run(execution, partial(self._task.prepare, earlier=data), self._task.result_codec)
        if self._rollback:
            return await calls_of(run).roll_back(self._rollback, partial(self._task.fn, run, **arguments))
        try:
            await check_files(self._store.files, files)
            ending = await self._completion(self._task, execution, await self._task.fn(run, **arguments))
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # even sys.exit() ends only this run
            state, reason = ending_for(error)
            if not execution.sealed:  # `receipt = run.act(…)` fails only where the receipt is used
                execution.look_for_unawaited_calls(frame for frame, _ in traceback.walk_tb(error.__traceback__))
            if state is State.FAILED and not execution.sealed and execution.context.mode is Mode.LIVE:
                log.warning("R%d failed: %s\n%s", self.run.id, type(error).__name__, task_frames(error))
            free_locals(error)
            ending = halting(state, reason)
        if execution.context.mode is Mode.STOPPING and not execution.sealed:
            # A stop reads the watched objects at the first call with no record. The task made none, so make one.
            await run.now()
        return ending

    async def _completion(self, task: Task, execution: Execution, value: Any) -> Ending:
        execution.unawaited.look_at_result(value)
        await execution.finish_background_actions()
        execution.context.tracker.leave_loops()
        if divergence := execution.context.action_index.divergence():
            return halting(State.BLOCKED, divergence)
        try:
            result = task.result_codec.round_trip(value, partial(task.changes.warn, "its result", ""))[0]
        except Unstorable as error:
            raise Unstorable(f"the task's result cannot be stored: {error}") from None
        if files := files_in_json([result]):
            with execution.counting_busy(1):
                await check_files(self._store.files, files)
        execution.context.title.drop_inherited()
        return run_state.Completion(result)
