"""Has guests' messages handled a few at a time, and only when the event loop has nothing to do for staff."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from math import inf

from handrail.storage.tables.guests import Standing

AT_ONCE = 2
"""Of each kind. It bounds what guests have in a commit, and leaves the relay time to keep up."""
LONGEST_SPACING = 0.04
PAUSE = 0.002
BUSY_IF_LATE_BY = 0.002
BUSY_FOR = 0.2
"""For this many seconds after a guest's turn begins, its run and its posts are likely to be making commits."""
LONGEST_WAIT = 0.1
"""A guest's turn begins after this many seconds in any case, so that busy staff slow guests but never stop them."""


class GuestTurns:
    """It waits in real time, since it is the processor that is shared."""

    def __init__(self, a_minute: int | None) -> None:
        """The limits let a whole minute's messages in at once, so their turns are spread over most of a minute."""
        self._spacing = min(48 / a_minute, LONGEST_SPACING) if a_minute else 0
        self._last_began = -inf
        self._staff_turns = 0
        self._next_to_begin = asyncio.Lock()
        self._places: defaultdict[tuple[Standing, bool], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(AT_ONCE)
        )

    @property
    def are_guests_busy(self) -> bool:
        return asyncio.get_running_loop().time() - self._last_began < BUSY_FOR

    @contextmanager
    def of_staff(self) -> Iterator[None]:
        self._staff_turns += 1
        try:
            yield
        finally:
            self._staff_turns -= 1

    @asynccontextmanager
    async def of_guest(self, standing: Standing, *, has_files: bool) -> AsyncIterator[None]:
        """Each kind has its own queue, so neither a flood of newcomers nor a slow download holds up a conversation."""
        async with self._places[standing, has_files]:
            async with self._next_to_begin:
                await self._until_idle()
                self._last_began = asyncio.get_running_loop().time()
            yield

    async def _until_idle(self) -> None:
        now = asyncio.get_running_loop().time
        await asyncio.sleep(self._last_began + self._spacing - now())
        latest = now() + LONGEST_WAIT
        while (began := now()) < latest:
            await asyncio.sleep(PAUSE)
            if not self._staff_turns and now() - began < PAUSE + BUSY_IF_LATE_BY:
                return
