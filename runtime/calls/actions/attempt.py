"""One attempt at an action. It has an asyncio task of its own, so its outcome is known even if the run pauses."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from handrail.runtime.base.clock import Alarm, Clock
from handrail.runtime.base.threads import Ended, on_thread
from handrail.runtime.base.tracebacks import free_locals
from handrail.runtime.calls.invoke import call_function

_in_flight: dict["Attempt", str] = {}
"""The attempts under way, with their idempotency keys. It is global because a thread can outlive its runtime."""


@dataclass(frozen=True)
class AttemptResult:
    value: Any = None
    error: BaseException | None = None


class Attempt:
    def __init__(self, key: str, clock: Clock, fn: Callable[..., Any], args: tuple[Any, ...], ended: Ended) -> None:
        self.in_thread = False
        self.abandoned = False
        self.result: AttemptResult | None = None
        self.on_result: Callable[[AttemptResult], None] | None = None
        self._ended = ended
        self._threads = 0
        self._clock = clock
        self._has_ended = Alarm(clock)
        self._why_cancelled: Exception = RuntimeError("something that it awaited was cancelled")
        self._task = asyncio.create_task(self._make(fn, args))
        self._task.add_done_callback(self._note_end)
        _in_flight[self] = key

    async def wait(self, until: float | None) -> AttemptResult | None:
        while self.result is None and (until is None or self._clock.now() < until):
            await self._has_ended.wait(until=until)
        return self.result

    def cancel(self, why: Exception) -> None:
        """Cancels the attempt, unless it is in a thread. A thread goes on, and gives its result when it ends."""
        if not self.abandoned:
            self.abandoned, self._why_cancelled = True, why
            if not self.in_thread:
                self._task.cancel()

    async def _make(self, fn: Callable[..., Any], args: tuple[Any, ...]) -> AttemptResult:
        token = on_thread.set(self._note_thread)
        try:
            return AttemptResult(await call_function(fn, args, self))
        except Exception as error:
            return AttemptResult(error=error)
        finally:
            on_thread.reset(token)  # this breaks a reference cycle, which would keep the result in memory

    def _note_thread(self) -> Ended:
        def ended() -> None:
            self._threads -= 1
            if self._task.done():
                self._note_end(self._task)

        self._threads += 1
        return ended

    def _note_end(self, task: asyncio.Task[AttemptResult]) -> None:
        if task.cancelled():
            result = AttemptResult(error=self._why_cancelled)
        else:
            result = AttemptResult(error=error) if (error := task.exception()) else task.result()
        if result.error:
            free_locals(result.error)
        # After an error, a thread that the attempt left behind, as by `asyncio.to_thread`, may yet make the write.
        if self.result is None and not (result.error and self._threads):
            del _in_flight[self]
            self.result = result
            self._has_ended.ring()
            if self.on_result:
                self.on_result(result)
        if not self._threads:
            self._ended()
            self._ended = lambda: None


def is_in_flight(key: str) -> bool:
    return key in _in_flight.values()
