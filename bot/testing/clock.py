import asyncio

from handrail.runtime.base.clock import Duration, to_seconds


class ManualClock:
    """A clock that moves only when a test says so."""

    def __init__(self, start: float = 1_800_000_000.0) -> None:
        self._now = start
        self._sleepers: dict[asyncio.Event, float] = {}
        self._fell_asleep = asyncio.Event()

    def now(self) -> float:
        return self._now

    async def sleep(self, seconds: float) -> None:
        if seconds <= 0:
            return await asyncio.sleep(0)
        woken = asyncio.Event()
        self._sleepers[woken] = self._now + seconds
        self._fell_asleep.set()
        try:
            await woken.wait()
        finally:
            self._sleepers.pop(woken, None)

    def origin(self) -> float:
        return 0

    def advance(self, duration: Duration) -> None:
        self._now += to_seconds(duration, "duration")
        for woken, deadline in list(self._sleepers.items()):
            if deadline <= self._now:
                del self._sleepers[woken]
                woken.set()

    async def sleeping(self, count: int = 1) -> None:
        """Wait until at least `count` sleepers are waiting."""
        while len(self._sleepers) < count:
            self._fell_asleep.clear()
            await self._fell_asleep.wait()

    async def skip(self) -> None:
        """Jump to the next deadline, once there is one."""
        await self.sleeping()
        self.advance(min(self._sleepers.values()) - self._now)
