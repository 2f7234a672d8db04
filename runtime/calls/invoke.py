"""Calls a task author's function."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from types import FunctionType
from typing import Any, Protocol

from handrail.runtime import failures
from handrail.runtime.base.interrupts import comes_from_a_signal
from handrail.runtime.base.test_hooks import notify_test_observer
from handrail.runtime.base.threads import in_thread
from handrail.runtime.base.tracebacks import free_locals
from handrail.runtime.replay.live_call import Blocked, LiveCall
from handrail.runtime.values.codec import secrets_in
from handrail.runtime.values.digests import as_plain
from handrail.runtime.values.files import File, check_files
from handrail.storage.blobs import Altered


class CallOwner(Protocol):
    in_thread: bool
    abandoned: bool


@dataclass(slots=True)
class Invocation:
    fn: Callable[..., Any]
    args: tuple[Any, ...]
    timeout: float | None = None
    retry_on: tuple[type[BaseException], ...] = ()
    files: Sequence[File] = ()
    """The stored files among the arguments."""
    also_secret: Sequence[str] = ()

    @property
    def source(self) -> object:
        """The function's code, which is the same for every closure that a loop makes."""
        return getattr(self.fn, "__code__", None)

    async def attempt(self, call: LiveCall, *, is_own: bool = False) -> Any:
        """`is_own` says that this is the call's own function, around which `handrail.testing` can crash the run."""
        if is_own:
            notify_test_observer("before", call.record.name)
        if self.files:
            await require_intact(call, self.files)
        try:
            if self.timeout is None:
                value = await call_function(self.fn, self.args, call)
            else:
                value = await self._call_within(self.timeout, call)
        except asyncio.CancelledError:
            if call.abandoned or (call.work_task and call.work_task.cancelling()):
                raise
            raise RuntimeError("something that it awaited was cancelled") from None
        except Altered as error:
            raise Blocked(failures.altered(error)) from None
        except Exception:
            stop_if_cancelled(call)
            raise
        stop_if_cancelled(call)
        if is_own:
            notify_test_observer("after", call.record.name)
        return value

    def copies(self) -> tuple[Any, ...]:
        """Returns copies of the arguments, so that what one attempt does to them cannot reach the next."""
        return deepcopy(self.args)

    def is_temporary(self, error: BaseException) -> bool:
        return failures.is_temporary(error, self.retry_on)

    def describe(self, error: BaseException) -> dict[str, str]:
        return failures.describe_error(error, self.secrets())

    def secrets(self) -> list[str]:
        values = (secret.get_secret_value() for secret in secrets_in(as_plain(self.args)))
        texts = [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values]
        return [*texts, *self.also_secret]

    async def _call_within(self, seconds: float, call: LiveCall) -> Any:
        async def expire() -> None:
            await call.clock.sleep(deadline - call.clock.now())
            limit.reschedule(0)

        deadline = call.clock.now() + seconds
        try:
            async with asyncio.timeout(None) as limit:
                timer = asyncio.create_task(expire())
                try:
                    return await call_function(self.fn, self.args, call)
                finally:
                    timer.cancel()
        except TimeoutError:
            if limit.expired():
                raise TimeoutError(f"no result within {seconds:g} s") from None
            raise


async def require_intact(call: LiveCall, files: Sequence[File]) -> None:
    try:
        await check_files(call.context.store.files, files)
    except Altered as error:
        raise Blocked(failures.altered(error)) from None


def is_async(fn: Callable[..., Any]) -> bool:
    if type(fn) is FunctionType and fn.__code__.co_flags & inspect.CO_COROUTINE:  # the usual case, and much cheaper
        return True
    return inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)


async def call_function(fn: Callable[..., Any], args: tuple[Any, ...], owner: CallOwner) -> Any:
    """Calls the function and returns its result. A function that is not async runs in a thread."""
    try:
        if is_async(fn):
            value = await fn(*args)
            return await value if inspect.iscoroutine(value) else value  # as after `return pay()`, which has not paid
        owner.in_thread = True
        try:
            value = await in_thread(fn, *args)
        finally:
            owner.in_thread = False
        if not inspect.iscoroutine(value):
            return await value if inspect.isawaitable(value) else value
        if owner.abandoned:  # a lambda has only made the coroutine, so nothing has started
            value.close()
            raise asyncio.CancelledError
        return await value
    except BaseException as error:
        free_locals(error)
        is_an_exit = isinstance(error, SystemExit | KeyboardInterrupt | BaseExceptionGroup)
        if isinstance(error, Exception) or not is_an_exit or comes_from_a_signal(error):
            raise
        did = f"called sys.exit({error.code!r})" if isinstance(error, SystemExit) else f"raised {error!r}"
        raise RuntimeError(f"it {did}").with_traceback(error.__traceback__) from None


def stop_if_cancelled(call: LiveCall) -> None:
    """Raises if the call was cancelled, since whatever the function returned or raised then is not its result."""
    if call.abandoned and call.work_task and call.work_task.cancelling():
        raise asyncio.CancelledError
