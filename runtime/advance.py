"""Advances one claimed run as far as it will go."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from handrail.runtime import states
from handrail.runtime.calls.invoke import describe_error, task_frames
from handrail.runtime.clock import Clock
from handrail.runtime.errors import Close, Expired, StepFailed
from handrail.runtime.replay.execution import Ending, Execution, halting
from handrail.runtime.replay.journal import Journal
from handrail.runtime.run import Run
from handrail.runtime.task import Task
from handrail.runtime.values.codec import Unstorable
from handrail.storage.errors import Fenced
from handrail.storage.records import CallRecord, Cause, EventKind, Reason, RunData, RunRecord, State
from handrail.storage.store import Store
from handrail.storage.tables import calls, events, runs
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

CALLS_A_READ = 500


class Advance:
    def __init__(self, store: Store, clock: Clock, tasks: Mapping[str, Task], run: RunRecord) -> None:
        self.run = run
        self._store = store
        self._clock = clock
        self._task = tasks.get(run.task)
        self._execution: Execution | None = None
        self._interrupted = False

    async def __call__(self) -> None:
        run, task = self.run, self._task
        if task and task.code_digest != run.code_digest:
            run = await self._store.write(partial(self._note_new_code, task.code_digest, self._clock.now()))
        data, recorded = await self._store.read(partial(runs.data, run_id=run.id)), await self._read_record()
        self._execution = execution = Execution(Journal(self._store, self._clock, run, recorded))
        if self._interrupted:
            self.interrupt()
        await execution.run(partial(self._call_task, execution, data))

    def poke(self) -> None:
        if self._execution:
            self._execution.poke()

    def interrupt(self) -> None:
        """For a clean shutdown."""
        self._interrupted = True
        if self._execution:
            self._execution.seal(states.requeue_after_shutdown)

    async def _read_record(self) -> list[CallRecord]:
        """A page at a time, so that other reads get their turn on the connection."""
        recorded: list[CallRecord] = []
        after = ("", 0)
        while True:
            page = await self._store.read(
                partial(calls.page_of_run, run_id=self.run.id, after=after, limit=CALLS_A_READ)
            )
            recorded += page
            if len(page) < CALLS_A_READ:
                return recorded
            after = (page[-1].name, page[-1].occurrence)

    def _note_new_code(self, digest: str, now: float, tx: Tx) -> RunRecord:
        if not runs.update_claimed(tx, self.run.id, self.run.claim, code_digest=digest, code_changed=1):
            raise Fenced
        events.append(tx, self.run.id, EventKind.CODE_CHANGED, now, {"was": self.run.code_digest, "now": digest})
        return runs.get(tx, self.run.id)

    async def _call_task(self, execution: Execution, data: RunData) -> Ending:
        if self._task is None:
            return halting(State.BLOCKED, Reason(cause=Cause.TASK_MISSING, detail={"task": self.run.task}))
        try:
            arguments = self._task.arguments(data)
        except Unstorable as error:
            return halting(State.BLOCKED, Reason(cause=Cause.INPUT_INVALID, detail={"message": str(error)}))
        try:
            value = await self._task.fn(Run(execution), **arguments)
            execution.journal.tracker.leave_loops()
            return partial(states.complete, result=_encode_result(self._task, value))
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:  # even sys.exit() ends only this run
            ending = ending_for(error)
            if ending[0] is State.FAILED and not execution.sealed:
                log.warning("R%d failed: %s\n%s", self.run.id, type(error).__name__, task_frames(error))
            return halting(*ending)


def _encode_result(task: Task, value: Any) -> str:
    try:
        return task.result_codec.round_trip(value)[0]
    except Unstorable as error:
        raise Unstorable(f"the task's result cannot be stored: {error}") from None


def ending_for(error: BaseException) -> tuple[State, Reason]:
    match error:
        case BaseExceptionGroup():  # from a TaskGroup, where the first error cancelled the rest
            return ending_for(error.exceptions[0])
        case Close():
            return State.CLOSED, Reason(cause=Cause.CLOSED_BY_TASK, detail=describe_error(error))
        case Expired():
            return State.CLOSED, Reason(cause=Cause.EXPIRED, name=error.name)
        case StepFailed():
            detail = {"type": error.type, "message": error.message}
            return State.FAILED, Reason(cause=Cause.ERROR, name=error.name, occurrence=error._occurrence, detail=detail)
    reason = Reason(cause=Cause.ERROR, detail=describe_error(error))
    # After `raise MyError from failure`, it is still that step that a resume must reopen.
    if isinstance(failure := error.__cause__ or error.__context__, StepFailed):
        reason.name, reason.occurrence = failure.name, failure._occurrence
    return State.FAILED, reason
