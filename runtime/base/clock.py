"""Clocks and alarms. The clock is passed in, so that tests can move it."""

import asyncio
import time
from datetime import timedelta
from math import isfinite
from typing import Protocol

Duration = float | timedelta

SMALLEST_JUMP = 0.25
LONGEST_DURATION = timedelta(days=36_500).total_seconds()


class Clock(Protocol):
    def now(self) -> float:
        """Returns the Unix time."""

    async def sleep(self, seconds: float) -> None: ...


class SystemClock:
    def now(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def origin(self) -> float:
        return time.time() - time.monotonic()


class SharedClock(SystemClock):
    """The clock for several machines, whose origins cannot be compared. Their clocks are taken to be in step."""

    def origin(self) -> float:
        return 0


def origin_of(clock: Clock) -> float:
    """Returns the clock's offset from monotonic time, which every process shares and only setting the clock moves.

    A clock with no `origin` is taken never to be set.
    """
    return float(getattr(clock, "origin", int)())


def jump_since(clock: Clock, origin: float | None) -> float:
    """Returns how far the clock has been set forward (or back, if negative). A reboot or suspend counts as forward."""
    jump = 0 if origin is None else origin_of(clock) - origin
    return jump if abs(jump) > SMALLEST_JUMP else 0


class Alarm:
    """Lets a loop sleep until it is rung or a time has come. A ring while the loop is busy is kept."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._awake = asyncio.Event()
        self._rung = False

    def ring(self) -> None:
        self._rung = True
        self._awake.set()

    async def wait(self, *, until: float | None = None, poll: float | None = None) -> bool:
        """Returns whether it was rung. `until` is on the clock, and `poll` is a limit in real seconds."""
        timer = None if until is None else asyncio.create_task(self._wake_at(until))
        poller = None if poll is None else asyncio.get_running_loop().call_later(poll, self._awake.set)
        try:
            await self._awake.wait()
        finally:
            for pending in (timer, poller):
                if pending:
                    pending.cancel()
        self._awake.clear()
        if timer and timer.done() and not timer.cancelled():
            timer.result()  # the clock may be a user's, and have raised
        rung, self._rung = self._rung, False
        return rung

    async def _wake_at(self, moment: float) -> None:
        try:
            await self._clock.sleep(moment - self._clock.now())
        except Exception:
            self._awake.set()
            raise
        self._awake.set()


def to_seconds(duration: Duration, argument: str) -> float:
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(seconds, int | float) or not isfinite(seconds) or seconds > LONGEST_DURATION:
        raise ValueError(f"{argument} must be seconds or a timedelta, up to 100 years, not {duration!r}")
    return max(seconds, 0)
