"""Starting, reading and controlling runs. Permissions are enforced here, whoever the caller is."""

from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from handrail.runtime import states
from handrail.runtime.calls.questions import Question
from handrail.runtime.clock import Alarm, Clock
from handrail.runtime.dispatch import POLL_SECONDS
from handrail.runtime.errors import NoSuchQuestion, SeveralQuestions, UnknownTask, WrongState
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.roles import OPERATOR, REQUESTER, Roles, acts_as, require
from handrail.runtime.status import Status, Summary, find_run, open_waits, status_of, summarise
from handrail.runtime.task import Task
from handrail.storage.records import CallKind, Event, EventKind, Origin, RunRecord, State
from handrail.storage.store import Store
from handrail.storage.tables import calls, events, requests, runs
from handrail.storage.transaction import Signal, Tx

LOCAL = "local"
HISTORY_PAGE = 500


class Runtime:
    """What `App.open` gives.

    `start` and every control take `actor`, who is asking, and `request_id`: a repeat with the same id does nothing.
    """

    def __init__(self, store: Store, clock: Clock, tasks: Mapping[str, Task], roles: Roles) -> None:
        self._store = store
        self._clock = clock
        self._tasks = tasks
        self._roles = roles

    async def start(
        self,
        task: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        actor: str = LOCAL,
        request_id: str | None = None,
        origin: Origin | None = None,
    ) -> str:
        """Store a new run, and return its id. `origin` is the chat that hears about it."""
        if task not in self._tasks:
            raise UnknownTask(task, sorted(self._tasks))
        chosen = self._tasks[task]
        require(self._roles.holds(actor, chosen.started_by), actor, chosen.started_by)
        goal, data = chosen.prepare(inputs or {})
        now = self._clock.now()

        def create(tx: Tx) -> int:
            run_id = runs.create(
                tx,
                task=task,
                goal=goal,
                requester=actor,
                origin=origin,
                data=data,
                code_digest=chosen.code_digest,
                now=now,
            )
            states.tell(tx, runs.get(tx, run_id), EventKind.ACCEPTED, now, actor=actor)
            return run_id

        return run_name(await self._once(request_id, create))

    async def answer(
        self,
        run: str,
        value: Any,
        *,
        question: str | int | None = None,
        actor: str = LOCAL,
        request_id: str | None = None,
    ) -> None:
        """Answer an open question: `question` is its name or `question_id`, needed only if there are several.

        The run checks the value against the question's type, and asks again if it does not fit.
        """
        given = {"value": to_jsonable_python(value), "actor": actor}
        await self._control(run, request_id, partial(self._answer, question, given, actor))

    async def resume(self, run: str, *, actor: str = LOCAL, request_id: str | None = None) -> None:
        """Try a failed or blocked run again, from the call at fault. That call gets one more attempt."""
        await self._control(run, request_id, partial(self._resume, actor))

    async def status(self, run: str) -> Status:
        number = run_number(run)
        return await self._store.read(lambda tx: status_of(tx, find_run(tx, number)))

    async def wait(self, run: str) -> Status:
        """The status, once the run is neither queued nor running, nor due to wake."""
        number, changed = run_number(run), Alarm(self._clock)

        def settled(tx: Tx) -> Status | None:
            record = find_run(tx, number)
            due = record.wake_at is not None and record.wake_at <= self._clock.now()
            return None if due or record.state in (State.QUEUED, State.RUNNING) else status_of(tx, record)

        with self._store.listening(Signal.STATE, lambda _: changed.ring(), subject=str(number)):
            while not (status := await self._store.read(settled)):
                await changed.wait(poll=POLL_SECONDS)
        return status

    async def runs(self, limit: int = 20) -> list[Summary]:
        """Newest first."""
        return await self._store.read(lambda tx: [summarise(tx, run) for run in runs.newest(tx, limit)])

    async def history(self, run: str) -> AsyncIterator[Event]:
        """Every event, oldest first."""
        number, last = run_number(run), 0
        await self._store.read(lambda tx: find_run(tx, number))
        while page := await self._store.read(partial(events.after, run_id=number, event_id=last, limit=HISTORY_PAGE)):
            for event in page:
                yield event
            last = page[-1].id

    def _answer(self, which: str | int | None, given: dict[str, Any], actor: str, tx: Tx, run: RunRecord) -> None:
        now = self._clock.now()
        asked = [
            (call, Question.model_validate(call.detail)) for call in open_waits(tx, run) if call.kind is CallKind.ASK
        ]
        matching = [
            (call, question)
            for call, question in asked
            if which in (None, call.name, question.question_id)
            and (question.expires_at is None or now < question.expires_at)
        ]
        if not matching:
            raise NoSuchQuestion(run_name(run.id))
        theirs = [call for call, question in matching if acts_as(self._roles, actor, question.by, run)]
        require(bool(theirs), actor, matching[0][1].by)
        if len(theirs) > 1:
            raise SeveralQuestions(run_name(run.id), [call.name for call in theirs])
        calls.update(tx, theirs[0], answer=given | {"at": now})
        states.wake(tx, run, now)

    def _resume(self, actor: str, tx: Tx, run: RunRecord) -> None:
        require(any(acts_as(self._roles, actor, role, run) for role in (REQUESTER, OPERATOR)), actor, OPERATOR)
        if run.state not in (State.FAILED, State.BLOCKED):
            raise WrongState(run_name(run.id), run.state, "only a failed or blocked run can be resumed")
        states.resume(tx, run, self._clock.now(), actor)

    async def _control(self, run: str, request_id: str | None, effect: Callable[[Tx, RunRecord], None]) -> None:
        number = run_number(run)

        def apply(tx: Tx) -> int:
            effect(tx, find_run(tx, number))
            return number

        await self._once(request_id, apply)

    async def _once(self, request_id: str | None, effect: Callable[[Tx], int]) -> int:
        def apply(tx: Tx) -> int:
            if request_id is None:
                return effect(tx)
            run_id = requests.run_of(tx, request_id)
            if run_id is None:
                run_id = effect(tx)
                requests.add(tx, request_id, run_id)
            return run_id

        return await self._store.write(apply)
