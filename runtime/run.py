"""What a task function can do."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from functools import partial
from math import isfinite
from typing import Any, TypeVar, overload

from handrail.runtime.calls import checks, questions, steps, timers
from handrail.runtime.calls.invoke import Invocation
from handrail.runtime.clock import Duration, to_seconds
from handrail.runtime.ids import run_name
from handrail.runtime.replay.execution import Execution
from handrail.runtime.replay.live_call import LiveCall, inside_call
from handrail.runtime.roles import REQUESTER
from handrail.runtime.values.codec import codec_for, result_codec
from handrail.runtime.values.digests import digest_of
from handrail.storage.records import CallKind, CallState, EventKind, Progress
from handrail.storage.tables import events

T = TypeVar("T")

MAX_NAME_CHARACTERS = 200
MAX_QUESTION_CHARACTERS = 2000
MAX_SAID_CHARACTERS = 100_000
SHORTEST_REMINDER = 1.0
PROGRESS_RECORDED_WITHIN = 0.25
_UNNAMED = {CallKind.SAY: "(say)", CallKind.NOW: "(now)"}


class Run:
    """A task's first argument.

    After a pause the task runs again from the top, and each recorded call returns what it returned before.
    """

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._journal = execution.journal
        self._loop = asyncio.get_running_loop()
        self._reported: tuple[float, float, str, LiveCall | None] | None = None
        self._report_is_due = False

    @property
    def id(self) -> str:
        """Such as `R42`."""
        return run_name(self._journal.run.id)

    def plan(self, *names: str) -> None:
        """Declare the steps ahead, for "3 of 5" and "what is left". A plan never counts as done."""
        for name in names:
            _check_name(name)
        execution, run, now = self._execution, self._journal.run, self._journal.clock.now()
        if execution.sealed:
            return
        self._journal.tracker.plan(names)
        if self._journal.is_past_record:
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
        digest, args = self._prepare(name, fn, args)
        if not isinstance(attempts, int) or attempts < 1:
            raise ValueError(f"attempts of step {name!r} must be 1 or more, not {attempts!r}")
        temporary = (retry_on,) if isinstance(retry_on, type) else tuple(retry_on)
        if not all(isinstance(error, type) and issubclass(error, Exception) for error in temporary):
            raise TypeError(f"retry_on of step {name!r} must be exception classes, not {retry_on!r}")
        invocation, codec = Invocation(fn, args, _seconds_if_given(timeout, "timeout"), temporary), result_codec(fn)
        work = partial(steps.step, invocation, codec, attempts)
        return await self._execution.call(CallKind.STEP, name, digest, codec, work)

    async def verify(self, name: str, fn: Callable[..., Any], /, *args: Any, within: Duration = 0) -> Any:
        """Record evidence, and return it. The run blocks unless `fn` returns `True` or `Evidence(value)` in time."""
        digest, args = self._prepare(name, fn, args)
        work = partial(checks.verify, Invocation(fn, args), codec_for(Any), to_seconds(within, "within"))
        return await self._execution.call(CallKind.VERIFY, name, digest, codec_for(Any), work)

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
        _check_name(name)
        _check_text("A question", question, MAX_QUESTION_CHARACTERS)
        _check_text("`by`, a role's name,", by, MAX_NAME_CHARACTERS)
        codec = codec_for(type)
        if codec.takes_secret:
            raise TypeError(f"Question {name!r} asks for a secret, and answers are stored. Read it in a step instead.")
        every = _seconds_if_given(remind, "remind")
        if every is not None and every < SHORTEST_REMINDER:
            raise ValueError(f"remind must be at least {SHORTEST_REMINDER:g} second, not {remind!r}")
        asking = questions.Asking(question, codec, by, _seconds_if_given(expires, "expires"), every)
        return await self._execution.call(CallKind.ASK, name, digest_of([question, by]), codec, asking)

    async def say(self, text: str) -> None:
        """Post to the run's chat, once."""
        _check_text("What a run says", text, MAX_SAID_CHARACTERS)

        async def work(call: LiveCall) -> None:
            await call.finish("null", call.notice(EventKind.SAID, text=text))

        await self._execution.call(CallKind.SAY, _UNNAMED[CallKind.SAY], digest_of(text), codec_for(None), work)

    async def sleep(self, name: str, /, duration: Duration) -> None:
        """A timer that survives restarts. The recorded deadline stands, whatever a replay asks for."""
        _check_name(name)
        work = partial(timers.sleep, to_seconds(duration, "duration"))
        await self._execution.call(CallKind.SLEEP, name, "", codec_for(None), work)

    async def now(self) -> datetime:
        """The time in UTC, recorded so that a replay sees the same."""
        codec = codec_for(datetime)
        work = partial(timers.now, codec)
        moment: datetime = await self._execution.call(CallKind.NOW, _UNNAMED[CallKind.NOW], "", codec, work)
        return moment

    def _prepare(self, name: str, fn: Callable[..., Any], args: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
        """The digest of the arguments, and copies: a replay would not repeat what `fn` did to the originals."""
        _check_name(name)
        if not callable(fn):
            if inspect.iscoroutine(fn):
                fn.close()
            raise TypeError(f"Pass the function and its arguments, not its result: run.step({name!r}, fn, *args).")
        try:
            digest = digest_of([None if arg is self else arg for arg in args])
        except ValueError as error:
            raise TypeError(
                f"The arguments of {name!r} must be JSON values, dataclasses or pydantic models: {error}. "
                "Reach clients and connections through a closure or a bound method."
            ) from None
        return digest, tuple(arg if arg is self else deepcopy(arg) for arg in args)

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
        if not self._execution.sequencer.replaying:
            self._journal.touch(within=PROGRESS_RECORDED_WITHIN)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _seconds_if_given(duration: Duration | None, argument: str) -> float | None:
    return None if duration is None else to_seconds(duration, argument)


def _check_name(name: str) -> None:
    _check_text("A call's name", name, MAX_NAME_CHARACTERS)
    if not name.isprintable():
        raise ValueError(f"A call's name must be printable text on one line, not {name!r}.")


def _check_text(what: str, text: str, limit: int) -> None:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {type(text).__name__}.")
    if not text.strip() or len(text) > limit:
        raise ValueError(f"{what} must have 1 to {limit:,} characters, not {len(text.strip()):,}.")
