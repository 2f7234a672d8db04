"""Starting, reading and controlling runs. Permissions are enforced here, whoever the caller is."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from handrail.runtime.base.clock import Clock, Duration
from handrail.runtime.base.threads import in_thread
from handrail.runtime.base.turn_limit import TurnLimit
from handrail.runtime.budget import Budget
from handrail.runtime.calls.arguments import call_name
from handrail.runtime.controls import edits, recovery, resolve, reviews, rewind, start, stop, takeovers, undo
from handrail.runtime.controls.inputs import answer, signal, tell
from handrail.runtime.controls.request import Request, once
from handrail.runtime.controls.start import NewRun
from handrail.runtime.errors import RequestRefused, UnknownTask
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.refusals import RefusalLog
from handrail.runtime.roles import LOCAL, MEMBER, OPERATOR, Roles, as_of, is_guest, person_of, require
from handrail.runtime.schedules import firings
from handrail.runtime.schedules.firings import ScheduleStatus
from handrail.runtime.state.published_events import Key, Publication, key_text, topic_of
from handrail.runtime.state.receipts import as_stored
from handrail.runtime.state.undo import UndoStatus
from handrail.runtime.status import Status, Summary, find_run, status_of, summarise
from handrail.runtime.task import Task
from handrail.runtime.values.changes import Change
from handrail.runtime.values.codec import codec_for
from handrail.runtime.values.files import File, files_from, put_blob
from handrail.runtime.values.unicode import well_formed_value
from handrail.runtime.waiters import Waiters
from handrail.runtime.worker.dispatcher import Dispatcher
from handrail.runtime.worker.locks import can_force_stops
from handrail.storage.records.events import Event
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import Origin, RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import bulk_stops, events, requests, runs
from handrail.storage.tables import reviews as review_table
from handrail.storage.tables import takeovers as takeover_table
from handrail.storage.transaction import Tx

HISTORY_PAGE = 500
CALLERS_A_TURN = 4


class Runtime:
    """Starts, reads and controls runs. `App.open` gives one.

    `start` and the controls take `actor`, who is asking, and `request_id`, an idempotency key: a repeat does nothing.
    """

    def __init__(
        self, store: Store, clock: Clock, tasks: Mapping[str, Task], roles: Roles, dispatcher: Dispatcher | None = None
    ) -> None:
        self._store_run: Callable[[NewRun], Awaitable[RunRecord]] = dispatcher.start if dispatcher else store.write
        self._store = store
        self._clock = clock
        self._tasks = tasks
        self._roles = roles
        self._refusals = RefusalLog(store, clock, roles)
        self._waiters = Waiters(store, clock)
        self._few_a_turn = TurnLimit(CALLERS_A_TURN)

    async def start(
        self,
        task: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        actor: str = LOCAL,
        request_id: str | None = None,
        origin: Origin | None = None,
    ) -> str:
        """Store a new run, and return its id. `origin` is the chat that hears about it.

        If the task is `unique` and a run with that value is unfinished, nothing starts and that run's id is returned.
        """
        if task not in self._tasks:
            raise UnknownTask(task, sorted(self._tasks))
        chosen = self._tasks[task]
        as_guest = chosen.guests and is_guest(self._roles, actor)
        async with self._refusals.attempt(actor, "run", request_id, task=task):
            require(as_guest or self._roles.holds(actor, chosen.started_by), actor, chosen.started_by)
            await self._few_a_turn.wait()
            prepared, now = chosen.prepare(inputs or {}, language=origin.language if origin else ""), self._clock.now()
            if request_id is None and prepared.unique_key is None and not as_guest:  # no other run has a say in it
                return run_name((await self._store_run(NewRun(chosen, prepared, actor, origin, now))).id)
            begin = partial(start.start_for_guest, self._roles) if as_guest else start.start
            return await self._once(request_id, lambda tx: begin(tx, chosen, prepared, actor, origin, now))

    async def save(self, name: str, data: bytes | str | Path) -> File:
        """Store a file, to be given to a run as an input, an answer or a signal."""
        return await in_thread(put_blob, self._store.files, name, data)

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
        given = to_jsonable_python(well_formed_value(value))
        await self._control("answer", run, actor, request_id, partial(answer, question, given))

    async def signal(
        self, run: str, name: str, value: Any = None, *, actor: str = LOCAL, request_id: str | None = None
    ) -> None:
        """End a `wait_for` of that name with this value. If the run is not waiting yet, it is kept until it is."""
        changes: list[Change] = []
        try:
            name = call_name(name)
            stored, _ = codec_for(Any).round_trip(value, changes.extend)
        except (TypeError, ValueError) as error:
            raise RequestRefused(f"Cannot send that signal: {error}") from None
        await self._control("signal", run, actor, request_id, partial(signal, name, stored))
        if changes and (task := self._task_of(await self._store.read(lambda tx: find_run(tx, run_number(run))))):
            task.changes.warn("signal", name, changes, can_annotate=False)

    async def publish(
        self, name: str, key: Key, value: Any = None, *, actor: str = LOCAL, request_id: str | None = None
    ) -> int:
        """Give this value to every run that waits for the name and key, or begins to within seven days.

        Returns how many waits were open for it, which is 0 for a repeat.
        """
        try:
            topic, (stored, _) = topic_of(call_name(name), key_text(key)), codec_for(Any).round_trip(value)
        except (TypeError, ValueError) as error:
            raise RequestRefused(f"Cannot publish that event: {error}") from None
        async with self._refusals.attempt(actor, "publish", request_id):
            require(self._roles.holds(actor, MEMBER), actor, MEMBER)
        return await self._store.write(Publication(topic, stored, actor, self._clock.now(), request_id)) or 0

    async def approve(self, run: str, version: str, *, actor: str = LOCAL, request_id: str | None = None) -> None:
        """Approve the version with that id, as in `status.waiting_for[0].review.id`, and no other."""
        await self._control("approve", run, actor, request_id, partial(reviews.approve, str(version)))

    async def edit(
        self, run: str, version: str, values: Mapping[str, Any], *, actor: str = LOCAL, request_id: str | None = None
    ) -> str:
        """Change editable fields of the version with that id. A value may be text, as a person would type it.

        Returns the id of the new version, which needs its approvals afresh, or the same id if nothing differs.
        """
        version = str(version).strip().lower()
        review, content = await self._store.read(
            lambda tx: (review_table.find(tx, version), review_table.content(tx, version))
        )
        # A model's validators are the task's own code, which must not hold up the database's writer.
        checked = edits.check(review, content, values) if review and review.editable else edits.CheckedEdit()
        await self._control("edit", run, actor, request_id, partial(edits.edit, version, checked))
        if not checked.revision:
            return version
        return await self._store.read(partial(review_table.id_after, review_id=version)) or version

    async def reject(
        self,
        run: str,
        comment: str = "",
        *,
        version: str | None = None,
        actor: str = LOCAL,
        request_id: str | None = None,
    ) -> None:
        """Reject a review, so that the task gets `Rejected`. `version` is needed only if several are open."""
        await self._control(
            "reject", run, actor, request_id, partial(reviews.refuse, version, ReviewState.REJECTED, comment)
        )

    async def request_changes(
        self, run: str, comment: str, *, version: str | None = None, actor: str = LOCAL, request_id: str | None = None
    ) -> None:
        """Ask for another version of a review, so that the task gets `ChangesRequested`."""
        await self._control(
            "changes", run, actor, request_id, partial(reviews.refuse, version, ReviewState.CHANGES, comment)
        )

    async def stop(
        self,
        run: str,
        *,
        force: bool = False,
        actor: str = LOCAL,
        request_id: str | None = None,
        origin: Origin | None = None,
    ) -> None:
        """Ask a run to stop. Once this returns, nothing new starts. Use `wait` to learn when it has stopped.

        A guest's own stop asks to cancel: the run is closed if it has sent no action, and else goes to the operators.
        With `force`, an operator has the run's worker process ended, if need be. Only `handrail serve` has one.
        """
        if force:
            forcing = partial(stop.force, await can_force_stops(self._store), origin)
            await self._control("force", run, actor, request_id, forcing)
        else:
            await self._control("stop", run, actor, request_id, partial(stop.stop, origin))

    async def stop_all(
        self, *, actor: str = LOCAL, request_id: str | None = None, origin: Origin | None = None
    ) -> list[str]:
        """Stop every live run that is not held, in one commit, and return their ids. Only an operator may.

        `origin` is the chat that gets one report of them all, if they are more than a few.
        """

        def stop_each(tx: Tx) -> list[str]:
            found = [] if request_id and requests.run_of(tx, request_id) else runs.stoppable(tx)
            bulk_stops.add(tx, found, actor, origin, self._clock.now())
            # A guest's run has no chat in which staff could read its report, and `origin` may be open to others.
            is_told_singly = origin and len(found) <= bulk_stops.REPORTED_SINGLY
            in_private = origin if origin and origin.private else Origin(chat=actor, private=True)
            for run in found:
                stop.stop(in_private if run.guest_origin and is_told_singly else None, self._request(tx, run, actor))
            if found and request_id:
                requests.add(tx, request_id, found[0].id)
            return [run_name(run.id) for run in found]

        async with self._refusals.attempt(actor, "stopall", request_id):
            require(self._roles.holds(actor, OPERATOR), actor, OPERATOR)
            return await self._store.write(stop_each)

    async def takeover(
        self,
        run: str,
        reason: str = "",
        *,
        actor: str = LOCAL,
        request_id: str | None = None,
        origin: Origin | None = None,
    ) -> None:
        """Stop the run, and then hand it to the operators."""
        await self._control("takeover", run, actor, request_id, partial(stop.takeover, reason, origin))

    async def claim(
        self, run: str, *, actor: str = LOCAL, request_id: str | None = None, origin: Origin | None = None
    ) -> None:
        """Become the owner of a held run. If several operators try, only one succeeds."""
        await self._control("claim", run, actor, request_id, partial(takeovers.claim, origin))

    async def assign(
        self, run: str, owner: str, *, actor: str = LOCAL, request_id: str | None = None, origin: Origin | None = None
    ) -> None:
        """Give a held run to that operator, whoever has it now."""
        await self._control("assign", run, actor, request_id, partial(takeovers.assign, owner, origin))

    async def assign_all(
        self, owner: str, *, former: str | None = None, actor: str = LOCAL, request_id: str | None = None
    ) -> list[str]:
        """Hand a shift over in one commit, and return the ids of its runs. By default it is the actor's own shift.

        It has every run that `former` holds, and those whose actions they must still release.
        """

        def assign_each(tx: Tx) -> list[str]:
            if request_id and requests.run_of(tx, request_id):
                return []
            roles = as_of(tx, self._roles)
            person = person_of(roles, former or actor)
            accounts = [each for each in takeover_table.owners(tx) if person_of(roles, each) == person]
            found = [run for account in accounts for run in takeover_table.owned_by(tx, account)]
            require(bool(found) or roles.holds(actor, OPERATOR), actor, OPERATOR)
            takeovers.assign_all(owner, former or actor, [self._request(tx, run, actor) for run in found])
            if found and request_id:
                requests.add(tx, request_id, found[0].id)
            return [run_name(run.id) for run in found]

        async with self._refusals.attempt(actor, "assignall", request_id):
            return await self._store.write(assign_each)

    async def release(
        self, run: str, resource: str | None = None, *, actor: str = LOCAL, request_id: str | None = None
    ) -> None:
        """Free a resource that a blocked or held run has. With none named, the owner gives up their claim."""
        await self._control(
            "release", run, actor, request_id, partial(recovery.free, resource) if resource else takeovers.release
        )

    async def note(self, run: str, text: str, *, actor: str = LOCAL, request_id: str | None = None) -> None:
        """Put an operator's note in the run's history."""
        await self._control("note", run, actor, request_id, partial(takeovers.note, text))

    async def tell(
        self,
        run: str,
        text: str,
        *,
        files: Sequence[File] = (),
        actor: str = LOCAL,
        request_id: str | None = None,
        origin: Origin | None = None,
    ) -> None:
        """Give a run a message, for `run.messages()` or its agent. It voids the approval of a tool call not yet sent.

        While the run is held, the message passes between its requester and its operators instead. `files` are
        for people to see, and the task is given only their names. It never goes to a guest: use `reply`.
        """
        await self._control("tell", run, actor, request_id, partial(tell, text, files, origin))

    async def reply(
        self,
        run: str,
        text: str,
        *,
        files: Sequence[File] = (),
        actor: str = LOCAL,
        request_id: str | None = None,
        origin: Origin | None = None,
    ) -> None:
        """As an operator, write to the requester of a held run. If nobody has claimed the run, this claims it.

        It returns once the reply is stored. A `delivered` or `undelivered` event then says what became of it.
        """
        await self._control("reply", run, actor, request_id, partial(takeovers.reply, text, files, origin))

    async def handback(
        self, run: str, note: str = "", *, send_all: bool = False, actor: str = LOCAL, request_id: str | None = None
    ) -> None:
        """Let a held run go on. Each action then waits for the owner to `resolve` it, unless they say `send_all`."""
        await self._control("handback", run, actor, request_id, partial(takeovers.hand_back, note, send_all))

    async def resume(self, run: str, *, actor: str = LOCAL, request_id: str | None = None) -> None:
        """Carry a stopped, failed or blocked run on, after a reality check. A call at fault gets one more attempt."""
        await self._control(
            "resume", run, actor, request_id, lambda asked: recovery.resume(self._task_of(asked.run), asked)
        )

    async def resolve(
        self,
        run: str,
        action: str,
        outcome: Literal["done", "not-done", "skip"],
        receipt: Any = None,
        *,
        attempt: int | None = None,
        actor: str = LOCAL,
        request_id: str | None = None,
    ) -> None:
        """Attest what became of an action, named by its name or key. After `not-done` it is sent again.

        With `attempt`, it is refused unless that is still the action's latest attempt.
        """
        verdict = resolve.Verdict(action, outcome, as_stored(receipt), attempt)
        await self._control("resolve", run, actor, request_id, partial(resolve.resolve, verdict))

    async def recheck(self, run: str, *, actor: str = LOCAL, request_id: str | None = None) -> None:
        """Rewind a run to its observation of the watched object that has changed."""
        await self._control("recheck", run, actor, request_id, rewind.recheck)

    async def budget(
        self,
        run: str,
        *,
        steps: int | None = None,
        turns: int | None = None,
        tokens: int | None = None,
        cost: float | Decimal | None = None,
        deadline: Duration | None = None,
        actor: str = LOCAL,
        request_id: str | None = None,
    ) -> None:
        """Raise a budget to a new total or, for `deadline`, a time from now. A run blocked on it goes on."""
        try:
            wanted = Budget(steps=steps, turns=turns, tokens=tokens, cost=cost, deadline=deadline)
        except ValueError as error:
            raise RequestRefused(f"Cannot raise the budget: {error}.") from None
        await self._control("budget", run, actor, request_id, partial(recovery.raise_budget, wanted))

    async def rewind(
        self, run: str, to: str | None = None, *, actor: str = LOCAL, request_id: str | None = None
    ) -> None:
        """Go back to just before the call named `to`, or to the start of the round. Finished actions are kept."""
        await self._control("rewind", run, actor, request_id, partial(rewind.rewind, to))

    async def fork(
        self,
        run: str,
        to: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        *,
        both_may_act: bool = False,
        actor: str = LOCAL,
        request_id: str | None = None,
        origin: Origin | None = None,
    ) -> str:
        """Start a new run from this one's record, and return its id. Finished actions are kept.

        It begins just before `to`; else at the start if `to` is empty, `inputs` change or the run is completed; else
        where the run is. An unfinished run is closed, unless `both_may_act`.
        """
        wanted = rewind.Fork(to, inputs or {}, both_may_act, origin)
        return await self._control(
            "fork", run, actor, request_id, lambda asked: rewind.fork(self._task_of(asked.run), wanted, asked)
        )

    async def undo(
        self,
        run: str,
        reason: str = "",
        *,
        version: str | None = None,
        actor: str = LOCAL,
        request_id: str | None = None,
        origin: Origin | None = None,
    ) -> str:
        """Reverse a run's finished actions, newest first. Returns its id or, if it had ended, that of a linked run.

        With `version`, it is refused unless `undo_plan` would still give that one.
        """
        return await self._control(
            "undo",
            run,
            actor,
            request_id,
            lambda asked: undo.undo(self._task_of(asked.run), reason, version, origin, asked),
        )

    async def undo_plan(self, run: str, *, actor: str = LOCAL) -> UndoStatus:
        """Return what `undo` would reverse and what it would leave, or raise as it would."""
        number = run_number(run)
        async with self._refusals.attempt(actor, "undo", run_id=number):
            return await self._store.read(lambda tx: undo.plan(self._request(tx, find_run(tx, number), actor)))

    async def close(self, run: str, reason: str = "", *, actor: str = LOCAL, request_id: str | None = None) -> None:
        """End a run for good, without success. Nothing outside is undone."""
        await self._control("close", run, actor, request_id, partial(recovery.close, reason))

    async def schedules(self) -> list[ScheduleStatus]:
        return await self._store.read(partial(firings.statuses, self._tasks, self._clock.now()))

    async def pause(self, task: str, *, actor: str = LOCAL) -> None:
        """Stop the task's schedule from firing. A run that it has already started is left alone."""
        await self._set_paused(task, actor, paused_by=actor)

    async def unpause(self, task: str, *, actor: str = LOCAL) -> None:
        """Let the schedule fire again from its next time. Times that fell in the pause do not count as missed."""
        await self._set_paused(task, actor, paused_by="")

    async def status(self, run: str) -> Status:
        number = run_number(run)
        await asyncio.sleep(0)  # or a caller who polls would starve the run
        return await self._store.quick_read(partial(self._status, number))

    async def wait(self, run: str) -> Status:
        """Return the run's status once it is neither queued, running, stopping nor due to wake."""
        return await self._waiters.until_settled(run_number(run))

    async def runs(self, limit: int = 20) -> list[Summary]:
        """Return summaries of the latest runs, newest first."""
        now = self._clock.now()
        return await self._store.read(lambda tx: [summarise(tx, run, now) for run in runs.newest(tx, limit)])

    async def history(self, run: str) -> AsyncIterator[Event]:
        """Yield every event of the run, oldest first."""
        number, last = run_number(run), 0
        await self._store.read(lambda tx: find_run(tx, number))
        while page := await self._store.read(partial(events.after, run_id=number, event_id=last, limit=HISTORY_PAGE)):
            for event in page:
                yield event
            last = page[-1].id

    async def _set_paused(self, name: str, actor: str, paused_by: str) -> None:
        scheduled = {each: task for each, task in self._tasks.items() if task.schedule}
        if not (task := scheduled.get(name)):
            known = ", ".join(scheduled) or "none"
            raise RequestRefused(f"No task named {name!r} has a schedule. Those that do: {known}.")
        is_theirs = task.started_by != MEMBER and self._roles.holds(actor, task.started_by)
        async with self._refusals.attempt(actor, "pause" if paused_by else "unpause", task=name):
            require(is_theirs or self._roles.holds(actor, OPERATOR), actor, OPERATOR)
        await self._store.write(partial(firings.set_paused, task, paused_by, self._clock.now()))

    def _status(self, run_id: int, tx: Tx) -> Status:
        with files_from(self._store.files):
            return status_of(tx, find_run(tx, run_id), self._clock.now())

    def _task_of(self, run: RunRecord) -> Task | None:
        return self._tasks.get(run.task)

    async def _control(
        self, verb: str, run: str, actor: str, request_id: str | None, effect: Callable[[Request], int | None]
    ) -> str:
        """Applies a control in one transaction. Returns the run whose id `effect` returns, or else this one."""
        number = run_number(run)

        def apply(tx: Tx) -> int:
            return effect(self._request(tx, find_run(tx, number), actor)) or number

        async with self._refusals.attempt(actor, verb, request_id, run_id=number):
            return await self._once(request_id, apply)

    def _request(self, tx: Tx, run: RunRecord, actor: str) -> Request:
        return Request(tx, run, actor, as_of(tx, self._roles), self._clock.now())

    async def _once(self, request_id: str | None, effect: Callable[[Tx], int]) -> str:
        return run_name(await self._store.write(partial(once, request_id, effect)))
