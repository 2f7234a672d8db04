"""An undo: it reverses a run's done actions, newest first.

The problem. Only the task has the function that reverses an action, and that function may use the task's variables and
open clients. By the end of the task a loop's variable names its last item, and a client may be closed. Called then,
the function could roll one region back three times.

How it is solved. The task is replayed only as far as its newest action that is still to be reversed, and is kept
waiting there while that one is reversed. Then it is replayed again, to the next. Where that would take long, older
ones follow in the same execution, for as long as nothing that their functions hold is seen to have changed. None of the
task's own calls is carried out. If an outcome is unknown, one replay of the whole log comes first, to look it up.

Each reversal is an action, with a record of its own, so an undo carries on after a crash like any other work.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from handrail.runtime.base.names import UNDO
from handrail.runtime.calls import resources
from handrail.runtime.calls.actions.reversal import reverse
from handrail.runtime.calls.actions.spec import ActionSpec
from handrail.runtime.calls.closures import Closures
from handrail.runtime.replay.call_runner import CallRunner
from handrail.runtime.replay.context import Mode
from handrail.runtime.replay.dry_run import go_no_further
from handrail.runtime.replay.execution import Execution, halting
from handrail.runtime.replay.live_call import LiveCall, Suspended, Work
from handrail.runtime.state import undo as undo_state
from handrail.runtime.state.cleanup import CallKey
from handrail.runtime.state.runs import Ending
from handrail.storage.records.actions import ActionRecord, ActionState
from handrail.storage.records.calls import CallKind, CallRecord
from handrail.storage.records.runs import Cause, Reason, State, Undo
from handrail.storage.tables import actions, calls
from handrail.storage.transaction import Tx

MOST_CALLS_REPLAYED = 20_000
"""A replay for each reversal is exact, and comparing closures is not. So they are compared only to save more."""


class _Reached(NamedTuple):
    """An action that the replay has come to."""

    spec: ActionSpec
    closures: Closures
    resources: list[str]
    """The names of the resources whose blocks it was in, outermost first."""


async def begin(execution: Execution, undo: Undo, call: LiveCall) -> None:
    """The work of `run.undo`. It needs no record, since a run that is undoing does not come here again."""
    execution.conclude(partial(undo_state.begin, undo=undo))
    raise Suspended


class Rollback:
    """One execution's share of an undo."""

    def __init__(self, run_id: int, recorded: list[CallRecord], tx: Tx) -> None:
        self._left = {(each.name, each.occurrence or 0): each for each in actions.to_reverse(tx, run_id, calls.ALL)}
        reversals = actions.reversals(tx, run_id)
        self._reversals = {(each.name, each.occurrence) for each in reversals}
        done = (each.versions_after for each in reversals if each.state is ActionState.DONE)
        self._own_versions = {subject: version for versions in done for subject, version in versions.items()}
        self._calls = {(call.name, call.occurrence): call for call in recorded}
        has_unknown = any(not each.reverses for each in actions.in_state(tx, run_id, ActionState.UNKNOWN))
        self._is_settling = has_unknown or bool(self._without_a_result())
        self._newest = None if self._is_settling else next(iter(self._left), None)
        self._reached: dict[CallKey, _Reached] = {}
        self._has_reached_newest = asyncio.Event()

    def part_of_log(self) -> list[CallRecord]:
        """Returns the calls that this execution replays, and those of reversals that are under way."""
        last = self._calls[self._newest].sequence if self._newest else None

        def is_wanted(call: CallRecord) -> bool:
            if (call.name, call.occurrence) in self._reversals:
                return call.sequence is None
            return last is None or (call.sequence or calls.ALL) <= last

        return list(filter(is_wanted, self._calls.values()))

    def noting(self, spec: ActionSpec, execution: Execution) -> Callable[[CallRecord], Awaitable[None]]:
        """Call it as the task asks for an action. It returns what to await before the task is given the result."""
        closures = Closures(spec.undo, spec.undo_check, *(watch.invocation.fn for watch in spec.watched))
        reached = _Reached(spec, closures, [lease.resource for lease in resources.around(execution)])

        async def note(record: CallRecord) -> None:
            if spec.undo:
                self._reached.setdefault((record.name, record.occurrence), reached)
            if (record.name, record.occurrence) == self._newest:
                self._has_reached_newest.set()
                await asyncio.get_running_loop().create_future()

        return note

    async def run(self, runner: CallRunner, task: Callable[[], Awaitable[Any]]) -> Ending:
        if not (self._is_settling or self._left):
            return undo_state.go_on
        async with self._replaying(runner.execution, task):
            return await self._reverse_those_reached(runner)

    async def _reverse_those_reached(self, runner: CallRunner) -> Ending:
        if self._is_settling:
            return next(map(_unreached, self._without_a_result()), undo_state.go_on)
        if self._newest not in self._reached:
            return _unreached(next(iter(self._left.values())))
        # These are found before the first reversal, which may itself change what the functions hold.
        unchanged = {self._newest}
        if len(self._left) * len(self._calls) > MOST_CALLS_REPLAYED:
            unchanged |= {key for key, each in self._reached.items() if each.closures.are_unchanged}
        for key, action in self._left.items():
            if key not in unchanged:
                break
            await self._reverse(runner, key, action, self._reached[key])
        return undo_state.go_on

    def _without_a_result(self) -> list[ActionRecord]:
        """Returns the done actions whose receipts came too late for their calls."""
        return [action for key, action in self._left.items() if not (key in self._calls and self._calls[key].sequence)]

    @asynccontextmanager
    async def _replaying(self, execution: Execution, task: Callable[[], Awaitable[Any]]) -> AsyncIterator[None]:
        """Replays the task as far as it will go, and keeps it there until the block ends."""

        async def replay() -> None:
            with suppress(Exception):  # it may well be what the undo is for
                await task()

        execution.idle = asyncio.get_running_loop().create_future()
        ends: list[asyncio.Future[Any]] = [
            asyncio.create_task(replay()),
            asyncio.Task(self._has_reached_newest.wait()),
            execution.idle,
        ]
        try:
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            execution.idle = None
            yield
        finally:
            for end in ends:
                end.cancel()

    async def _reverse(self, runner: CallRunner, key: CallKey, action: ActionRecord, reached: _Reached) -> None:
        execution, (name, occurrence) = runner.execution, key
        work: Work = partial(reverse, reached.spec, action, self._own_versions)
        if execution.context.mode is Mode.UNDOING:
            work = partial(resources.with_resources, resources.until_the_end(execution, reached.resources), work)
        else:
            work = partial(_look_up, work) if execution.context.mode is Mode.STOPPING else go_no_further
        execution.context.log.skip_to(name + UNDO, occurrence)
        await runner.call(CallKind.ACT, name + UNDO, action.key, json.loads, work, lambda: None)


async def _look_up(work: Work, call: LiveCall) -> None:
    await work(call)
    if call.record.sequence is None:
        raise Suspended


def _unreached(action: ActionRecord) -> Ending:
    reason = Reason(cause=Cause.UNDO_UNREACHED, name=action.name, occurrence=action.occurrence or 0)
    return halting(State.BLOCKED, reason)
