"""Advances one claimed run as far as it will go."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from handrail.runtime import budget, states
from handrail.runtime.clock import Clock
from handrail.runtime.errors import Close, Expired, StepFailed
from handrail.runtime.faults import altered, describe_error, task_frames
from handrail.runtime.replay.execution import Ending, Execution, halting
from handrail.runtime.replay.journal import Journal
from handrail.runtime.replay.ledger import Ledger
from handrail.runtime.replay.tracker import Tracker
from handrail.runtime.roles import Roles
from handrail.runtime.run import Run
from handrail.runtime.task import Task
from handrail.runtime.values.codec import Unstorable
from handrail.runtime.values.files import File, check_files, files_from, files_in_json
from handrail.storage.errors import Fenced, StorageError
from handrail.storage.records import CallRecord, Cause, EventKind, Reason, RunData, RunRecord, State
from handrail.storage.shelf import Altered
from handrail.storage.store import Store
from handrail.storage.tables import actions, calls, events, runs
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

CALLS_A_READ = 500


class Advance:
    def __init__(self, store: Store, clock: Clock, tasks: Mapping[str, Task], roles: Roles, run: RunRecord) -> None:
        self.run = run
        self._store = store
        self._clock = clock
        self._roles = roles
        self._task = tasks.get(run.task)
        self._execution: Execution | None = None
        self._interrupted = False

    async def __call__(self) -> None:
        run, task = self.run, self._task
        if task and task.code_digest != run.code_digest:
            run = await self._store.write(partial(self._note_new_code, task.code_digest, self._clock.now()))
        data, known = await self._store.read(lambda tx: (runs.data(tx, run.id), actions.needed_for_replay(tx, run.id)))
        recorded = await self._read_record()
        journal = Journal(
            self._store,
            self._clock,
            run,
            recorded,
            ledger=Ledger(run, recorded, known),
            tracker=Tracker(data.carried),
            lost_role=self._lost_role,
        )
        self._execution = execution = Execution(journal)
        if self._interrupted:
            self.interrupt()
        stored = [data.input, *(call.outcome for call in recorded if not call.provisional)]
        deadline = None if run.deadline is None else asyncio.create_task(self._enforce_deadline(execution))
        try:
            with files_from(self._store.files):
                await execution.run(partial(self._call_task, execution, data, files_in_json(stored)))
        finally:
            if deadline:
                deadline.cancel()

    def poke(self) -> None:
        if self._execution:
            self._execution.poke()

    def interrupt(self) -> None:
        """For a clean shutdown."""
        self._interrupted = True
        if self._execution:
            self._execution.shut_down()

    def _lost_role(self) -> str | None:
        role = self._task.started_by if self._task else None
        return role if role and not self._roles.holds(self.run.requester, role) else None

    async def _enforce_deadline(self, execution: Execution) -> None:
        run = execution.journal.run
        while run.deadline and not budget.is_overdue(run, self._clock.now()):
            await self._clock.sleep(run.deadline - self._clock.now())
            with suppress(StorageError):  # a person may have raised it meanwhile
                run.deadline = (await self._store.read(partial(runs.get, run_id=run.id))).deadline
        execution.block(budget.spent(run, "deadline"))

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
        try:
            await check_files(self._store.files, files)
            value = await self._task.fn(Run(execution, partial(self._task.prepare, earlier=data)), **arguments)
            execution.journal.tracker.leave_loops()
            if divergence := execution.journal.ledger.divergence():
                return halting(State.BLOCKED, divergence)
            result = _encode_result(self._task, value)
            await check_files(self._store.files, files_in_json([result]))
            return partial(states.complete, result=result)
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
        case Altered():
            return State.BLOCKED, altered(error)
    reason = Reason(cause=Cause.ERROR, detail=describe_error(error))
    if isinstance(error, StepFailed):
        reason.detail = {"type": error.type, "message": error.message} | ({"sort": error._sort} if error._sort else {})
    # After `raise MyError from failure`, it is still that step that a resume must reopen.
    if isinstance(
        failure := error if isinstance(error, StepFailed) else error.__cause__ or error.__context__, StepFailed
    ):
        reason.name, reason.occurrence = failure.name, failure._occurrence
        reason.detail |= {"others": failure._others} if failure._others else {}
    return State.FAILED, reason
