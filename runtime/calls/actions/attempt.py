"""One attempt at an action. It runs apart from its run, so that its outcome is heard whatever becomes of the run."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from handrail.runtime.base.clock import Alarm, Clock
from handrail.runtime.base.threads import Ended, on_thread
from handrail.runtime.calls.invoke import call_function

_in_the_air: dict["Attempt", str] = {}
"""With their keys. A thread belongs to the process, and can outlive the runtime that started it."""


@dataclass(frozen=True)
class AttemptResult:
    value: Any = None
    error: BaseException | None = None


class Attempt:
    def __init__(self, key: str, clock: Clock, fn: Callable[..., Any], args: tuple[Any, ...], ended: Ended) -> None:
        self.in_thread = False
        self.abandoned = False
        self.landing: AttemptResult | None = None
        self.on_landing: Callable[[AttemptResult], None] | None = None
        self._ended = ended
        self._threads = 0
        self._clock = clock
        self._landed = Alarm(clock)
        self._why_cancelled: Exception = RuntimeError("something that it awaited was cancelled")
        self._task = asyncio.create_task(self._fly(fn, args))
        self._task.add_done_callback(self._land)
        _in_the_air[self] = key

    async def wait(self, until: float | None) -> AttemptResult | None:
        while self.landing is None and (until is None or self._clock.now() < until):
            await self._landed.wait(until=until)
        return self.landing

    def cancel(self, why: Exception) -> None:
        """A thread goes on regardless, and lands when it ends."""
        if not self.abandoned:
            self.abandoned, self._why_cancelled = True, why
            if not self.in_thread:
                self._task.cancel()

    async def _fly(self, fn: Callable[..., Any], args: tuple[Any, ...]) -> AttemptResult:
        on_thread.set(self._note_thread)
        try:
            return AttemptResult(await call_function(fn, args, self))
        except Exception as error:
            return AttemptResult(error=error)

    def _note_thread(self) -> Ended:
        def ended() -> None:
            self._threads -= 1
            if self._task.done():
                self._land(self._task)

        self._threads += 1
        return ended

    def _land(self, task: asyncio.Task[AttemptResult]) -> None:
        if task.cancelled():
            landing = AttemptResult(error=self._why_cancelled)
        else:
            landing = AttemptResult(error=error) if (error := task.exception()) else task.result()
        # With no receipt, a thread that it left behind, as by `asyncio.to_thread`, may yet make the write.
        if self.landing is None and not (landing.error and self._threads):
            del _in_the_air[self]
            self.landing = landing
            self._landed.ring()
            if self.on_landing:
                self.on_landing(landing)
        if not self._threads:
            self._ended()
            self._ended = lambda: None


def is_in_flight(key: str) -> bool:
    return key in _in_the_air.values()
