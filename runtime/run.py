"""What a task function can do."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from datetime import datetime
from functools import partial
from hashlib import sha256
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Any, NoReturn, Self, TypeVar, overload

from handrail.runtime import states
from handrail.runtime.calls import (
    arguments,
    batches,
    checks,
    handing_over,
    questions,
    reviews,
    saving,
    signals,
    steps,
    timers,
)
from handrail.runtime.calls.arguments import MAX_NAME_CHARACTERS, check_count, check_name, check_text, seconds_if_given
from handrail.runtime.calls.invoke import Invocation, require_intact
from handrail.runtime.calls.scope import Scope
from handrail.runtime.clock import Duration, to_seconds
from handrail.runtime.effects import acting, reality, receipts, standing
from handrail.runtime.effects.processes import ShellResult
from handrail.runtime.effects.shell import Command, Word
from handrail.runtime.effects.writes import Write
from handrail.runtime.ids import run_name
from handrail.runtime.replay.execution import Execution, Sealed, halting
from handrail.runtime.replay.live_call import LiveCall, Work, inside_call
from handrail.runtime.roles import REQUESTER
from handrail.runtime.stopping import survey
from handrail.runtime.task import Lines, Prepared, advice_of
from handrail.runtime.values.codec import Unstorable, codec_for, result_codec
from handrail.runtime.values.digests import digest_of
from handrail.runtime.values.files import File, check_file_name, content_of
from handrail.storage.records import CallKind, CallState, EventKind, Progress, State
from handrail.storage.review_records import Pin
from handrail.storage.tables import events

T = TypeVar("T")
Item = TypeVar("Item")

MAX_QUESTION_CHARACTERS = 2000
MAX_SAID_CHARACTERS = 100_000
PROGRESS_RECORDED_WITHIN = 0.25


class Run:
    """A task's first argument.

    After a pause the task runs again from the top, and each recorded call returns what it returned before.
    """

    def __init__(self, execution: Execution, prepare_round: Callable[[Mapping[str, Any]], Prepared]) -> None:
        self._execution = execution
        self._prepare_round = prepare_round
        self._scope = Scope(execution.journal.tracker)
        self._journal = execution.journal
        self._loop = asyncio.get_running_loop()
        self._reported: tuple[float, float, str, LiveCall | None] | None = None
        self._report_is_due = False

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # a step gets copies of its arguments, and may be given the run

    @property
    def id(self) -> str:
        """Such as `R42`."""
        return run_name(self._journal.run.id)

    def plan(self, *names: str) -> None:
        """Declare the steps ahead, for "3 of 5" and "what is left". A plan never counts as done."""
        for name in names:
            check_name(name)
        execution, run, now = self._execution, self._journal.run, self._journal.clock.now()
        if execution.sealed or self._scope.parent:
            return
        self._journal.tracker.plan(names)
        if self._journal.is_past_record and not self._journal.surveying:
            detail = {"count": len(names), "names": names[:20]}
            execution.write_behind(lambda tx: events.append(tx, run.id, EventKind.PLANNED, now, detail))

    def progress(self, done: float, total: float, note: str = "") -> None:
        """Report progress inside a long step. Cheap to call often, and safe from the step's thread."""
        if not (isfinite(done) and isfinite(total) and done >= 0 and total >= 0):
            raise ValueError(f"progress needs two numbers that are not negative, not {done!r} of {total!r}")
        self._reported = (done, total, note, inside_call.get())
        if _running_loop() is self._loop:
            self._note_progress()
        elif not self._report_is_due:
            self._report_is_due = True
            with suppress(RuntimeError):  # the service has shut down under this thread
                self._loop.call_soon_threadsafe(self._note_progress)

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
        digest, invocation = arguments.prepare(name, fn, args, Run, timeout, retry_on)
        check_count(name, "attempts", attempts)
        codec = result_codec(fn)
        return await self._call(
            CallKind.STEP, name, digest, codec.decode, partial(steps.step, invocation, codec, attempts)
        )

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
    ) -> Any:
        """Write to the outside world by calling `fn(action, *args)`, and return its receipt, or None if it is skipped.

        It is never repeated blindly. After a crash, a timeout or any error but `NotApplied`, `check(action, *args)`
        gives the receipt or None, which is believed after `settle`. If that cannot tell, a person is asked.
        """
        digest, invocation = arguments.prepare(name, fn, args, Run, timeout)
        shown = arguments.shown(arg for arg in args if not isinstance(arg, Run))
        return await self._act(name, digest, invocation, shown, check, idempotent, needed, changes, attempts, settle)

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
    ) -> ShellResult:
        """Run a command as an action or, if it is `repeatable`, as a step. A non-zero exit raises `StepFailed`."""
        check_name(name)
        command = Command(self._journal.store.files, argv, cwd, env)
        digest, files = arguments.identify(name, command.identity)
        fn = command.as_step if repeatable else command.as_action
        invocation = Invocation(fn, (), seconds_if_given(timeout, "timeout"), files=files, also_secret=command.secrets)
        if not repeatable:
            shown = arguments.shown([str(command)])
            found = await self._act(
                name, digest, invocation, shown, check, idempotent, needed, changes, attempts, settle
            )
            return found if isinstance(found, ShellResult) else ShellResult(None, receipt=found)
        if check or needed or changes or idempotent:
            raise TypeError(
                f"{name!r} is repeatable, so it is no action: leave out check, needed, changes, idempotent."
            )
        check_count(name, "attempts", attempts)
        codec = codec_for(ShellResult)
        work = partial(steps.step, invocation, codec, attempts)
        result: ShellResult = await self._call(CallKind.STEP, name, digest, codec.decode, work)
        return result

    async def observe(
        self, name: str, fn: Callable[..., Any], /, *args: Any, version_of: Callable[[Any], Any] | None = None
    ) -> Any:
        """Read an outside object, and watch it: if its version has moved before an action, the run blocks."""
        digest, invocation = arguments.prepare(name, fn, args, Run, reality.TIMEOUT)
        if version_of is not None:
            arguments.check_signature(name, "version_of", version_of, ["value"], 0)
        full_name = self._scope.prefix + name
        occurrence = self._journal.next_occurrence(full_name)
        watch = reality.Watch(full_name, name, occurrence, invocation, result_codec(fn), version_of)
        value = await self._call(CallKind.OBSERVE, name, digest, watch.take, partial(reality.observe, watch))
        self._scope.watch(watch)
        return value

    def unwatch(self, name: str) -> None:
        """Later actions no longer depend on this observation."""
        self._scope.end(self._scope.named([name], "unwatch"))

    async def verify(self, name: str, fn: Callable[..., Any], /, *args: Any, within: Duration = 0) -> Any:
        """Record evidence, and return it. The run blocks unless `fn` returns `True` or `Evidence(value)` in time."""
        digest, invocation = arguments.prepare(name, fn, args, Run)
        work = partial(checks.verify, invocation, codec_for(Any), to_seconds(within, "within"))
        return await self._call(CallKind.VERIFY, name, digest, codec_for(Any).decode, work)

    async def save(self, name: str, /, data: bytes | str | Path) -> File:
        """Store this content, or a copy of the file at this `Path`. The same name again is a new version."""
        check_name(name)
        check_file_name(name)
        source = data if isinstance(data, Path) else content_of(name, data)
        digest = digest_of(source) if isinstance(source, Path) else sha256(source).hexdigest()
        work = partial(saving.save, name, source)
        file: File = await self._call(CallKind.SAVE, name, digest, codec_for(File).decode, work)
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
        check_name(name)
        self._execution.require_task_code("each")
        arguments.check_signature(name, "fn", fn, ["run", "item"], 0)
        check_count(name, "limit", limit)
        check_count(name, "max_failures", max_failures, least=0)
        full_name = self._scope.prefix + name

        async def do_item(item_key: str, item: Item, begin: Callable[[], None]) -> T:
            run = copy(self)
            run._scope = Scope(self._journal.tracker, f"{full_name}[{item_key}]/", self._scope, begin)
            return await fn(run, item)

        keyed = batches.keyed(name, items, key)
        return await batches.Batching(self._execution, full_name, keyed, do_item, max_failures).run(limit)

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
        check_name(name)
        check_text("A question", question, MAX_QUESTION_CHARACTERS)
        check_text("`by`, a role's name,", by, MAX_NAME_CHARACTERS)
        codec = codec_for(type)
        if codec.takes_secret:
            raise TypeError(f"Question {name!r} asks for a secret, and answers are stored. Read it in a step instead.")
        every = arguments.reminder_interval(remind)
        asking = questions.Asking(question, codec, by, seconds_if_given(expires, "expires"), every)
        return await self._call(CallKind.ASK, name, digest_of([question, by]), codec.decode, asking)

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
    ) -> reviews.Approval:
        """Wait until `quorum` people in that role approve this very content, with the watched objects as they are.

        Raises `Rejected`, its subclass `ChangesRequested`, or `Expired`. `by="requester"` is a plain confirmation.
        """
        check_name(name)
        check_text("`by`, a role's name,", by, MAX_NAME_CHARACTERS)
        check_count(name, "quorum", quorum)
        if by == REQUESTER and quorum > 1:
            raise ValueError(f"A run has one requester, so {name!r} could never get {quorum} approvals. Name a role.")
        try:
            stored = codec_for(Any).encode(content)
        except Unstorable as error:
            raise Unstorable(f"the content of the review {name!r} cannot be stored: {error}") from None
        watches = [watch for watch in self._scope.watches() if not watch.ended]
        pins = [Pin(name=w.name, occurrence=w.occurrence, version=json.loads(w.version)) for w in watches]
        terms = [self._scope.prefix + name, by, quorum, bool(allow_self)]
        digest = digest_of([self.id, self._journal.input_digest, content, pins, terms])
        work = reviews.Reviewing(
            content=stored,
            role=by,
            quorum=quorum,
            allow_self=allow_self,
            pins=pins,
            expires=seconds_if_given(expires, "expires"),
            remind=arguments.reminder_interval(remind),
        )
        approval: reviews.Approval = await self._call(
            CallKind.REVIEW, name, digest, codec_for(reviews.Approval).decode, work
        )
        self._scope.granted[name] = standing.Granted(approval, by, watches)
        return approval

    async def hand_over(self, reason: str, *, risks: Lines = (), options: Lines = (), forbidden: Lines = ()) -> str:
        """Stop, and ask for a human operator. Returns their note when they hand the run back."""
        check_text("The reason for a hand-over", reason, MAX_QUESTION_CHARACTERS)
        work = partial(handing_over.hand_over, reason, advice_of(risks=risks, options=options, forbidden=forbidden))
        note: str = await self._call(CallKind.HAND_OVER, "(hand over)", "", json.loads, work)
        return note

    async def wait_for(self, name: str, /, expires: Duration | None = None) -> Any:
        """Wait for `runtime.signal` with this name, and return its value. Raises `Expired` if none comes in time."""
        check_name(name)
        work = partial(signals.wait_for, seconds_if_given(expires, "expires"))
        return await self._call(CallKind.WAIT_FOR, name, "", codec_for(Any).decode, work)

    async def say(self, text: str, files: File | Iterable[File] = ()) -> None:
        """Post to the run's chat, once."""
        check_text("What a run says", text, MAX_SAID_CHARACTERS)
        attached = [files] if isinstance(files, File) else list(files)
        if not all(isinstance(file, File) for file in attached):
            raise TypeError("A run can only attach a File. Make one with `await run.save(name, data)`.")

        async def work(call: LiveCall) -> None:
            await require_intact(call, attached)
            await call.finish("null", call.notice(EventKind.SAID, text=text, files=attached))

        await self._call(CallKind.SAY, "(say)", digest_of(text), json.loads, work)

    async def sleep(self, name: str, /, duration: Duration) -> None:
        """A timer that survives restarts. The recorded deadline stands, whatever a replay asks for."""
        check_name(name)
        await self._call(CallKind.SLEEP, name, "", json.loads, partial(timers.sleep, to_seconds(duration, "duration")))

    async def now(self) -> datetime:
        """The time in UTC, recorded so that a replay sees the same."""
        codec = codec_for(datetime)
        moment: datetime = await self._call(CallKind.NOW, "(now)", "", codec.decode, partial(timers.now, codec))
        return moment

    async def next_round(self, **inputs: Any) -> NoReturn:
        """Start the task again with these inputs changed and an empty replay log, so that every call is new."""
        await self._execution.require_open()
        self._execution.require_task_code("next_round")
        prepared = self._prepare_round(inputs)
        self._journal.tracker.leave_loops()
        if divergence := self._journal.ledger.divergence():
            self._execution.conclude(halting(State.BLOCKED, divergence))
        self._execution.conclude(
            partial(states.next_round, goal=prepared.goal, data=prepared.data, unique_key=prepared.unique_key)
        )
        raise Sealed

    async def _act(
        self,
        name: str,
        digest: str,
        invocation: Invocation,
        shown: str,
        check: Callable[..., Any] | None,
        idempotent: bool,
        needed: Callable[..., Any] | None,
        changes: str | Iterable[str],
        attempts: int,
        settle: Duration | None,
    ) -> Any:
        check_count(name, "attempts", attempts)
        for what, fn, first in (
            ("fn", invocation.fn, ["action"]),
            ("check", check, ["action"]),
            ("needed", needed, []),
        ):
            if fn is not None:
                arguments.check_signature(name, what, fn, first, len(invocation.args))
        write = Write(
            invocation=invocation,
            codec=result_codec(invocation.fn),
            arguments=shown,
            check=check,
            needed=needed,
            idempotent=idempotent,
            attempts=attempts,
            settle=seconds_if_given(settle, "settle"),
            watches=[watch for watch in self._scope.watches() if not watch.ended],
            changes=self._scope.named([changes] if isinstance(changes, str) else changes, f"changes of {name!r}"),
            approvals=self._scope.approvals(),
        )
        work = partial(acting.survey if self._journal.surveying else acting.act, write)
        receipt = await self._call(CallKind.ACT, name, digest, partial(receipts.decode, write.codec), work)
        self._scope.end(write.changes)
        return receipt

    def _call(self, kind: CallKind, name: str, digest: str, decode: Callable[[str], Any], work: Work) -> Awaitable[Any]:
        scope = self._scope
        if self._journal.surveying:
            work = partial(survey.look_around, scope.watches(), work if kind is CallKind.ACT else None)
        # An action makes its own reality check, once it knows whether it was the one that changed things.
        elif self._journal.run.resumed and kind not in (CallKind.ACT, CallKind.OBSERVE, CallKind.HAND_OVER):
            work = partial(standing.after_resume, scope.watches(), scope.approvals(), work)
        return self._execution.call(kind, scope.prefix + name, digest, decode, work, scope.on_record)

    def _note_progress(self) -> None:
        self._report_is_due = False
        if self._reported is None or self._execution.sealed:
            return
        done, total, note, call = self._reported
        if call and call.record.state is CallState.DONE:  # from a thread that outlived its attempt
            return
        progress = Progress(
            done=done, total=total, note=str(note)[:MAX_NAME_CHARACTERS].encode(errors="replace").decode()
        )
        self._journal.tracker.report(progress, call.key if call else None)
        self._execution.touch(within=PROGRESS_RECORDED_WITHIN)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
