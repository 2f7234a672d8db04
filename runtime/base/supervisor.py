"""Keeps background work going. What dies is logged and started again, and fails the health check meanwhile."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from handrail.storage.errors import StorageError
from handrail.storage.secrets import blank

log = logging.getLogger(__name__)

RESTART_AFTER = 1.0
HEALTHY_AFTER = 30.0
"""How many seconds the work must last after a restart to count as healthy again."""


class Supervisor:
    def __init__(self, name: str) -> None:
        """`name` is what the log calls the work, such as "The dispatcher"."""
        self._name = name
        self._last_death: tuple[float, str] | None = None

    def start(self, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
        return asyncio.create_task(self.run(work))

    async def run(self, work: Callable[[], Awaitable[object]]) -> None:
        """Runs `work` again after each error, and returns when it returns."""
        while True:
            try:
                await work()
                return
            except StorageError as error:  # the store has a health check of its own
                log.error("%s is waiting for the database: %s", self._name, error)
            except Exception as error:
                cause = blank(f"{type(error).__name__}: {error}")[:300]
                log.error("%s died, and is started again: %s", self._name, cause, exc_info=not self.problem())
                self._last_death = (asyncio.get_running_loop().time(), cause)
            await asyncio.sleep(RESTART_AFTER)

    def problem(self) -> str | None:
        if self._last_death and (ago := asyncio.get_running_loop().time() - self._last_death[0]) < HEALTHY_AFTER:
            return f"{self._name} died {ago:.0f} s ago, and has been started again: {self._last_death[1]}"
        return None
