"""`Run`, whose methods are the calls that a task function can make."""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from copy import copy
from datetime import datetime
from functools import partial
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypeVar, overload

from handrail.runtime.base.clock import Duration, to_seconds
from handrail.runtime.calls import (
    arguments,
    batches,
    evidence,
    observations,
    output,
    previous,
    steps,
    takeovers,
    waits,
)
from handrail.runtime.calls import undo as undo_calls
from handrail.runtime.calls.approvals import Approval
from handrail.runtime.calls.arguments import call_name, check_count, check_text, seconds_if_given
from handrail.runtime.calls.caller import Caller
from handrail.runtime.calls.invoke import Invocation, is_async
from handrail.runtime.calls.output import ProgressReporter
from handrail.runtime.calls.processes import ShellResult
from handrail.runtime.calls.scope import Scope
from handrail.runtime.calls.shell import Command, Word
from handrail.runtime.errors import CheckFailed
from handrail.runtime.ids import run_name
from handrail.runtime.replay.call_runner import CallRunner
from handrail.runtime.replay.context import Mode
from handrail.runtime.replay.execution import Execution, Sealed, halting
from handrail.runtime.roles import REQUESTER, standing_in
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.published_events import Key, key_text, topic_of
from handrail.runtime.task import Lines, Prepared, advice_of, as_goal
from handrail.runtime.values.codec import Codec, codec_for, result_codec
from handrail.runtime.values.digests import digest_of
from handrail.runtime.values.files import File, check_file_name, content_of
from handrail.storage.records.calls import CallKind
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import State, Undo
from handrail.storage.secrets import for_people
from handrail.storage.tables import events
from handrail.text import scrub

if TYPE_CHECKING:
    from pydantic_ai import UserContent
    from pydantic_ai.agent import AbstractAgent

T = TypeVar("T")
Item = TypeVar("Item")

MAX_QUESTION_CHARACTERS = 2000
MAX_SAID_CHARACTERS = 100_000


class Run:
    """A task's first argument.

    After a pause the task runs again from the top, and each recorded call returns what it returned before.
    """

    def __init__(
        self, execution: Execution, prepare_round: Callable[[Mapping[str, Any]], Prepared], results: Codec
    ) -> None:
        self._results = results
        self._execution = execution
        self._prepare_round = prepare_round
        self._context = execution.context
        self._calls = Caller(CallRunner(execution), Scope(execution.context.tracker))
        self._reporter = ProgressReporter(execution)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # a step gets copies of its arguments, and may be given the run

    @property
    def id(self) -> str:
        """The run's id, such as `R42`. In a linked undo, it is that of the run which is being undone."""
        run = self._context.run
        return run_name((run.undo and run.undo.of_run) or run.id)

    def plan(self, *names: str) -> None:
        """Declare the steps ahead, for "3 of 5" and "what is left". A plan never counts as done."""
        names = tuple(map(call_name, names))
        execution, run, now = self._execution, self._context.run, self._context.clock.now()
        if execution.sealed or self._calls.scope.parent:
            return
        self._context.tracker.plan(names)
        if self._context.log.is_past_record and self._context.mode is Mode.LIVE:
            detail = {"count": len(names), "names": names[:20]}
            execution.write_behind(lambda tx: events.append(tx, run.id, EventKind.PLANNED, now, detail))

    async def retitle(self, goal: str) -> None:
        """Change what the run is called, as when an edit has made its goal untrue. The history keeps the old title."""
        if not isinstance(goal, str):
            raise TypeError(f"A run's title must be a str, not {type(goal).__name__}.")
        if not goal.strip():
            raise ValueError("A run's title cannot be empty. Say in a few words what the run does.")
        await self._execution.require_open()
        self._execution.require_task_code("retitle")
        self._context.title.wanted = as_goal(goal)
        if self._context.log.is_past_record:
            self._execution.store_title()

    def progress(self, done: float, total: float, note: str = "") -> None:
        """Report progress inside a long step. Cheap to call often, and safe from the step's thread."""
        self._reporter.report(done, total, note)

    @overload
    async def step(
        self,
        name: str,
        fn: Callable[..., Awaitable[T]],
        /,
        *args: Any,
        attempts: int = 3,
        timeout: Duration | None = None,
        retry_on: type[Exception] | Iterable[type[Exception]] = (),
    ) -> T: ...

    @overload
    async def step(
        self,
        name: str,
        fn: Callable[..., T],
        /,
        *args: Any,
        attempts: int = 3,
        timeout: Duration | None = None,
        retry_on: type[Exception] | Iterable[type[Exception]] = (),
    ) -> T: ...

    async def step(
        self,
        name: str,
        fn: Callable[..., Any],
        /,
        *args: Any,
        attempts: int = 3,
        timeout: Duration | None = None,
        retry_on: type[Exception] | Iterable[type[Exception]] = (),
    ) -> Any:
        """Do work that is safe to repeat. Once its result is recorded, it is not run again.

        Temporary errors are retried until `attempts` are spent. Any other raises `StepFailed`.
        """
        name = call_name(name)
        digest, invocation = arguments.prepare(name, fn, args, Run, timeout, retry_on)
        check_count(name, "attempts", attempts)
        self._calls.scope.edits.note_step(fn)
        codec = result_codec(fn)
        work = partial(steps.step, invocation, codec, attempts)
        return await self._calls.call(CallKind.STEP, name, digest, codec.decode, work, is_async(fn), invocation)

    async def act(
        self,
        name: str,
        fn: Callable[..., Any],
        /,
        *args: Any,
        check: Callable[..., Any] | None = None,
        idempotent: bool = False,
        needed: Callable[..., Any] | None = None,
        changes: str | Iterable[str] = (),
        attempts: int = 3,
        timeout: Duration | None = 60,
        settle: Duration | None = 10,
        undo: Callable[..., Any] | None = None,
        undo_check: Callable[..., Any] | None = None,
    ) -> Any:
        """Write to the outside world by calling `fn(action, *args)`, and return its receipt, or None if it is skipped.

        It is never repeated blindly. After a crash, a timeout or any error but `NotApplied`, `check(action, *args)`
        gives the receipt or None, which is believed after `settle`. If that cannot say, a person is asked.
        In an undo, `undo(action, receipt, *args)` reverses it, and `undo_check(action, *args)` looks that up.
        """
        name = call_name(name)
        digest, invocation = arguments.prepare(name, fn, args, Run, timeout)
        shown = partial(arguments.shown, [arg for arg in invocation.args if not isinstance(arg, Run)])
        return await self._calls.act(
            name, digest, invocation, shown, check, idempotent, needed, changes, attempts, settle,
            undo=undo, undo_check=undo_check, is_authors=True,
        )  # fmt: skip

    async def shell(
        self,
        name: str,
        /,
        argv: Sequence[Word],
        cwd: str | PathLike[str] | None = None,
        env: Mapping[str, Word] | None = None,
        repeatable: bool = False,
        *,
        check: Callable[..., Any] | None = None,
        idempotent: bool = False,
        needed: Callable[..., Any] | None = None,
        changes: str | Iterable[str] = (),
        attempts: int = 3,
        timeout: Duration | None = 60,
        settle: Duration | None = 10,
        stoppable: bool = False,
        undo: Callable[..., Any] | Sequence[Word] | None = None,
        undo_check: Callable[..., Any] | None = None,
    ) -> ShellResult:
        """Run a command as an action or, if it is `repeatable`, as a step. A non-zero exit raises `StepFailed`.

        `undo` is a function, as for `act`, or the words of a command, which runs with the same `cwd` and `env`.
        """
        name = call_name(name)
        command = Command(self._context.store.files, argv, cwd, env, stoppable=stoppable)
        digest, files = arguments.identify(name, command.identity)
        fn = command.as_step if repeatable else command.as_action
        invocation = Invocation(fn, (), seconds_if_given(timeout, "timeout"), files=files, also_secret=command.secrets)
        if not repeatable:
            shown, words = partial(arguments.shown, [str(command)]), [*argv, *(env or {}).values()]
            words += [part for word in argv if isinstance(word, str) for part in word.split()]  # as after `sh -c`
            if undo is not None and not callable(undo):
                undo = Command(self._context.store.files, undo, cwd, env).as_undo
            found = await self._calls.act(
                name, digest, invocation, shown, check, idempotent, needed, changes, attempts, settle,
                undo=undo, undo_check=undo_check, given=words, is_command=True,
            )  # fmt: skip
            return found if isinstance(found, ShellResult) else ShellResult(None, receipt=found)
        if check or needed or changes or idempotent or undo or undo_check:
            raise TypeError(
                f"{name!r} is repeatable, so it is no action: leave out check, needed, changes, idempotent, undo."
            )
        check_count(name, "attempts", attempts)
        codec = codec_for(ShellResult)
        work = partial(steps.step, invocation, codec, attempts)
        result: ShellResult = await self._calls.call(CallKind.STEP, name, digest, codec.decode, work)
        return result

    async def observe(
        self, name: str, fn: Callable[..., Any], /, *args: Any, version_of: Callable[[Any], Any] | None = None
    ) -> Any:
        """Read an outside object, and watch it: if its version has moved before an action, the run blocks."""
        name = call_name(name)
        digest, invocation = arguments.prepare(name, fn, args, Run, observations.TIMEOUT)
        if version_of is not None:
            arguments.check_signature(name, "version_of", version_of, ["value"], 0)
        self._calls.scope.edits.note_step(fn)
        full_name, occurrence = self._calls.next_key(name)
        watch = observations.Watch(
            full_name, name, occurrence, invocation, result_codec(fn), version_of, f"{full_name} {digest[:8]}"
        )
        work = partial(observations.observe, watch)
        value = await self._calls.call(CallKind.OBSERVE, name, digest, watch.take, work, of=invocation)
        self._calls.scope.watch(watch)
        return value

    def unwatch(self, name: str) -> None:
        """Stop watching this observation, so that later actions no longer depend on it."""
        self._calls.scope.end(self._calls.scope.named([name], "unwatch"))

    async def verify(
        self,
        name: str,
        fn: Callable[..., Any],
        /,
        *args: Any,
        within: Duration = 0,
        otherwise: Literal["block", "undo", "raise"] = "block",
    ) -> Any:
        """Record evidence, and return it, if `fn` returns `True` or `Evidence(value)` in time.

        If it does not, the run blocks, or is undone, or the task gets `CheckFailed`, as `otherwise` says.
        """
        name = call_name(name)
        if otherwise not in ("block", "undo", "raise"):
            raise ValueError(f'otherwise of {name!r} must be "block", "undo" or "raise", not {otherwise!r}.')
        digest, invocation = arguments.prepare(name, fn, args, Run)
        work = partial(evidence.verify, invocation, to_seconds(within, "within"), otherwise == "block")
        try:
            return await self._calls.call(CallKind.VERIFY, name, digest, codec_for(Any).decode, work, of=invocation)
        except CheckFailed as failure:
            if otherwise != "undo":
                raise
            wanted = Undo(reason=failure.message, check=(failure.name, failure._occurrence))
        await self._undo(wanted)

    async def undo(self, reason: str) -> NoReturn:
        """Reverse the run's finished actions, newest first, and end it. This does not return."""
        # The reason is often an error's text, which may be empty or long. That must not keep the undo from beginning.
        await self._undo(Undo(reason=scrub(for_people(str(reason))).strip()[:MAX_QUESTION_CHARACTERS]))

    async def _undo(self, wanted: Undo) -> NoReturn:
        await self._calls.call(CallKind.UNDO, "(undo)", "", str, partial(undo_calls.begin, self._execution, wanted))
        raise Sealed

    async def save(self, name: str, /, data: bytes | str | Path) -> File:
        """Store this content, or a copy of the file at this `Path`. The same name again is a new version."""
        name = call_name(name)
        check_file_name(name)
        source = data if isinstance(data, Path) else content_of(name, data)
        digest = digest_of(source) if isinstance(source, Path) else sha256(source).hexdigest()
        work = partial(output.save, name, source)
        file: File = await self._calls.call(CallKind.SAVE, name, digest, codec_for(File).decode, work)
        return file

    async def each(
        self,
        name: str,
        items: Iterable[Item],
        fn: Callable[["Run", Item], Awaitable[T]],
        /,
        key: Callable[[Item], Any] = str,
        limit: int = 10,
        max_failures: int = 0,
    ) -> list[batches.Outcome[Item, T]]:
        """Await `fn(run, item)` for each item, `limit` at a time, and return their outcomes in the items' order.

        Once more than `max_failures` have raised, no more start, and that error is raised when the rest have ended.
        """
        name = call_name(name)
        self._execution.require_task_code("each")
        arguments.check_signature(name, "fn", fn, ["run", "item"], 0)
        check_count(name, "limit", limit)
        check_count(name, "max_failures", max_failures, least=0)
        full_name, heard = self._calls.scope.prefix + name, self._calls.scope.heard_before()

        async def do_item(item_key: str, item: Item, begin: Callable[[], None]) -> T:
            run = copy(self)
            run._calls = self._calls.within(f"{name}[{item_key}]/", begin, heard)
            try:
                self._execution.unawaited.look_at_result(result := await fn(run, item))
                return result
            finally:
                run._calls.scope.close()

        keyed = batches.keyed(name, items, key)
        return await batches.BatchCall(self._execution, full_name, keyed, do_item, max_failures).run(limit)

    async def ask(
        self,
        name: str,
        /,
        question: str,
        type: Any = str,
        by: str = REQUESTER,
        expires: Duration | None = None,
        remind: Duration | None = None,
    ) -> Any:
        """Wait for an answer of this type from the requester, or from a role. An invalid one is asked for again."""
        name = call_name(name)
        check_text("A question", question, MAX_QUESTION_CHARACTERS)
        arguments.check_role(by)
        codec = codec_for(type)
        if codec.takes_secret:
            raise TypeError(f"Question {name!r} asks for a secret, and answers are stored. Read it in a step instead.")
        by, every = standing_in(by, self._context.run), arguments.reminder_interval(remind)
        work = waits.QuestionCall(question, codec, by, seconds_if_given(expires, "expires"), every)
        return await self._calls.call(CallKind.ASK, name, digest_of([question, by]), codec.decode, work)

    async def review(
        self,
        name: str,
        /,
        content: Any,
        by: str = "reviewer",
        quorum: int = 1,
        allow_self: bool = False,
        expires: Duration | None = None,
        remind: Duration | None = None,
        *,
        editable: str | Iterable[str] = (),
        escalate_after: Duration | None = None,
        escalate_to: str | None = None,
    ) -> Approval:
        """Wait until `quorum` people in that role approve this very content, with the watched objects as they are.

        Raises `Rejected`, its subclass `ChangesRequested`, or `Expired`. `by="requester"` is a plain confirmation.
        A reviewer may change the `editable` fields, so act on `approval.content`, which is what was approved.
        If it is undecided after `escalate_after`, the role `escalate_to` is asked too, and may decide.
        """
        return await self._calls.review(
            name,
            content,
            by,
            quorum,
            allow_self,
            expires,
            remind,
            editable=editable,
            escalate_after=escalate_after,
            escalate_to=escalate_to,
        )

    async def agent(
        self,
        name: str,
        /,
        agent: "AbstractAgent[Any, T]",
        prompt: "str | Sequence[UserContent]",
        reads: str | Iterable[str] = (),
        unreviewed: str | Iterable[str] = (),
        checks: Mapping[str, Callable[..., Any]] | None = None,
        by: str = "reviewer",
        *,
        allow_self: bool = False,
        deps: Any = None,
        timeout: Duration | None = 60,
        stream: bool = True,
    ) -> T:
        """Run a pydantic-ai agent, and return its output. Each turn is recorded, so a restart repeats none.

        The tools in `reads` are steps. Every other is an action, which `by` must first approve with its arguments
        unless it is in `unreviewed`. `checks[tool](action, **arguments)` looks it up. `timeout` is for each tool call.
        """
        from handrail.runtime.agents import loop, tool_policy  # these need the extra, which is slow to import

        name = call_name(name)
        policy_of = tool_policy.by_name(name, reads, unreviewed, checks or {}, by, allow_self)
        seconds = seconds_if_given(timeout, "timeout")
        return await loop.converse(self._calls, f"{name}/", agent, prompt, policy_of, deps, seconds, stream=stream)

    async def messages(self) -> list[str]:
        """Return the messages sent to the run, with `tell` or in its thread, since the last call. It does not wait."""
        return (await self._calls.messages(self._context.tracker.heard or 0)).texts

    def resource(self, name: str, /) -> AbstractAsyncContextManager[None]:
        """Queue for the named resource in an `async with`, and keep it until the block ends, even while waiting."""
        return self._calls.resource(name)

    async def previous(self) -> Any:
        """Return the result of the last run that this task's schedule completed, or None."""
        outcome = await self._calls.call(CallKind.PREVIOUS, "(previous)", "", str, previous.previous)
        return previous.decode(self._results, outcome)

    async def hand_over(self, reason: str, *, risks: Lines = (), options: Lines = (), forbidden: Lines = ()) -> str:
        """Stop, and ask for a human operator. Returns their note when they hand the run back."""
        check_text("The reason for a hand-over", reason, MAX_QUESTION_CHARACTERS)
        work = partial(takeovers.hand_over, reason, advice_of(risks=risks, options=options, forbidden=forbidden))
        note: str = await self._calls.call(CallKind.HAND_OVER, "(hand over)", "", json.loads, work)
        return note

    async def wait_for(self, name: str, /, expires: Duration | None = None, *, key: Key | None = None) -> Any:
        """Wait for `runtime.signal` with this name, and return its value. Raises `Expired` if none comes in time.

        With `key`, wait instead for an event that is published with that name and key, as by a webhook.
        """
        name, seconds = call_name(name), seconds_if_given(expires, "expires")
        if key is None:
            topic, work = "", partial(waits.wait_for, seconds)
        else:
            key = key_text(key)
            topic, work = topic_of(name, key), partial(waits.wait_for_event, key, seconds)
        return await self._calls.call(CallKind.WAIT_FOR, name, topic, codec_for(Any).decode, work)

    async def say(self, text: str, files: File | Iterable[File] = ()) -> None:
        """Post to the run's chat, once."""
        check_text("What a run says", text, MAX_SAID_CHARACTERS)
        attached = [files] if isinstance(files, File) else list(files)
        if not all(isinstance(file, File) for file in attached):
            raise TypeError("A run can only attach a File. Make one with `await run.save(name, data)`.")
        await self._calls.call(CallKind.SAY, "(say)", digest_of(text), json.loads, partial(output.say, text, attached))

    async def sleep(self, name: str, /, duration: Duration) -> None:
        """Wait on a timer that survives restarts. The recorded deadline stands, whatever a replay asks for."""
        name = call_name(name)
        work = partial(waits.sleep, to_seconds(duration, "duration"))
        await self._calls.call(CallKind.SLEEP, name, "", json.loads, work)

    async def now(self) -> datetime:
        """Return the time in UTC. It is recorded, so that a replay sees the same."""
        codec = codec_for(datetime)
        moment: datetime = await self._calls.call(CallKind.NOW, "(now)", "", codec.decode, partial(waits.now, codec))
        return moment

    async def next_round(self, **inputs: Any) -> NoReturn:
        """Start the task again with these inputs changed and an empty replay log, so that every call is new."""
        await self._execution.require_open()
        self._execution.require_task_code("next_round")
        if self._context.run.undo:
            raise Sealed
        prepared = self._prepare_round(inputs)
        self._execution.look_for_unawaited_calls()
        await self._execution.replay_if_a_cancelled_action_ended()
        await self._execution.finish_background_actions()
        self._context.tracker.leave_loops()
        if divergence := self._context.action_index.divergence():
            self._execution.conclude(halting(State.BLOCKED, divergence))
        untaken = self._execution.repeats.untaken_signals()
        self._execution.conclude(partial(run_state.next_round, **vars(prepared), untaken=untaken))
        raise Sealed


def goal_of(run: Run) -> str:
    """For Handrail's own tasks. It is the goal that the inputs gave, and so is the same on a replay."""
    return run._context.title.first


def calls_of(run: Run) -> Caller:
    return run._calls
