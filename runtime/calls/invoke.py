"""Calls a task author's function, and reads its errors."""

import asyncio
import inspect
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import FrameType
from typing import Any
from urllib.error import URLError

from handrail.runtime.errors import Retry
from handrail.runtime.replay.live_call import LiveCall
from handrail.runtime.threads import in_thread
from handrail.runtime.values.codec import secrets_in
from handrail.runtime.values.digests import as_plain

MAX_ERROR_CHARACTERS = 1000

# The HTTP clients' connection and timeout errors do not derive from Python's own. Named, to avoid importing them.
_TEMPORARY_IN_LIBRARIES = {
    "aiohttp": {"ClientConnectionError", "ClientPayloadError"},
    "httpx": {"TimeoutException", "NetworkError", "RemoteProtocolError"},
    "httpx2": {"TimeoutException", "NetworkError", "RemoteProtocolError"},
    "requests": {"ConnectionError", "Timeout"},
    "socket": {"gaierror"},
}


@dataclass(frozen=True)
class Invocation:
    fn: Callable[..., Any]
    args: tuple[Any, ...]
    timeout: float | None = None
    retry_on: tuple[type[BaseException], ...] = ()

    async def attempt(self, call: LiveCall) -> Any:
        try:
            value = await (self._call(call) if self.timeout is None else self._call_within(call, self.timeout))
        except SystemExit as error:  # it would take the whole service with it
            raise RuntimeError(f"it called sys.exit({error.code!r})") from None
        except asyncio.CancelledError:
            if call.abandoned or (call.worker and call.worker.cancelling()):
                raise
            raise RuntimeError("something that it awaited was cancelled") from None
        except Exception:
            stop_if_cancelled(call)
            raise
        stop_if_cancelled(call)
        return value

    def is_temporary(self, error: BaseException) -> bool:
        if isinstance(error, (TimeoutError, ConnectionError, Retry, *self.retry_on)):
            return True
        if isinstance(error, URLError) and isinstance(error.reason, OSError):
            return self.is_temporary(error.reason)
        return any(
            ancestor.__name__ in _TEMPORARY_IN_LIBRARIES.get(ancestor.__module__.partition(".")[0], ())
            for ancestor in type(error).__mro__
        )

    def describe(self, error: BaseException) -> dict[str, str]:
        """Without any secret that the function was given."""
        values = (secret.get_secret_value() for secret in secrets_in(as_plain(self.args)))
        return describe_error(
            error, [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values]
        )

    async def _call(self, call: LiveCall) -> Any:
        if inspect.iscoroutinefunction(self.fn) or inspect.iscoroutinefunction(type(self.fn).__call__):
            return await self.fn(*self.args)
        call.in_thread = True
        try:
            value = await in_thread(self.fn, *self.args)
        finally:
            call.in_thread = False
        if not inspect.iscoroutine(value):
            return await value if inspect.isawaitable(value) else value
        if call.abandoned:  # a lambda has only made the coroutine, so nothing has started
            value.close()
            raise asyncio.CancelledError
        return await value

    async def _call_within(self, call: LiveCall, seconds: float) -> Any:
        async def expire() -> None:
            await call.clock.sleep(deadline - call.clock.now())
            limit.reschedule(0)

        deadline = call.clock.now() + seconds
        try:
            async with asyncio.timeout(None) as limit:
                timer = asyncio.create_task(expire())
                try:
                    return await self._call(call)
                finally:
                    timer.cancel()
        except TimeoutError:
            if limit.expired():
                raise TimeoutError(f"no result within {seconds:g} s") from None
            raise


def stop_if_cancelled(call: LiveCall) -> None:
    """What a function makes of being cancelled is not its result."""
    if call.worker and call.worker.cancelling():
        raise asyncio.CancelledError


def task_frames(error: BaseException) -> str:
    """Where in the author's code it was raised. No messages, since those of chained errors may quote a secret."""
    frames = [entry for entry in traceback.walk_tb(error.__traceback__) if not _is_ours(entry[0])]
    return "".join(traceback.StackSummary.extract(frames).format()).rstrip()


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("handrail.runtime.")


def describe_error(error: BaseException, secrets: Iterable[str] = ()) -> dict[str, str]:
    try:
        message = str(error)
    except Exception:  # its own __str__ is broken
        message = ""
    for secret in filter(None, secrets):
        message = message.replace(secret, "[secret]")
    return {"type": type(error).__name__, "message": message[:MAX_ERROR_CHARACTERS]}
