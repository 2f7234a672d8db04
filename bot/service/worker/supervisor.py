"""Keeps a worker process running."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from handrail.bot.service.worker.assignment import Assignment
from handrail.bot.service.worker.process import Exit, ExitCause, WorkerProcess
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.runtime.base.clock import Clock
from handrail.runtime.base.supervisor import Supervisor
from handrail.storage.store import Store

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 30.0
"""The pause before a restart doubles for as long as workers cannot start."""


class WorkerSupervisor:
    def __init__(self, store: Store, clock: Clock, settings: Settings) -> None:
        self.restarts = 0
        self._store = store
        self._assignment = Assignment(settings)
        self._worker = WorkerProcess(store, self._assignment)
        self._closing = asyncio.Event()
        self._cannot_start: str | None = None
        self._supervisor = Supervisor("The supervision of the worker")

    @property
    def pids(self) -> list[int]:
        return [self._worker.pid] if self._worker.pid else []

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises `SetupError` if the first worker cannot start. A later one is tried for as long as it takes."""
        first, ready = asyncio.create_task(self._worker.run()), asyncio.create_task(self._worker.ready.wait())
        supervising: asyncio.Task[object] = first
        try:
            await asyncio.wait([first, ready], return_when=asyncio.FIRST_COMPLETED)
            if not self._worker.ready.is_set():
                raise SetupError(f"The worker process cannot start: {first.result().how}")
            supervising = asyncio.create_task(self._supervise(first))
            yield
        finally:
            ready.cancel()
            self._closing.set()
            self._store.stop_waiting()
            self._worker.stop()
            await supervising

    def problem(self) -> str | None:
        if self._cannot_start and not self._worker.ready.is_set():
            return self._cannot_start
        return self._worker.problem() or self._supervisor.problem()

    async def _supervise(self, first: asyncio.Task[Exit]) -> None:
        self._note(await first)
        await self._supervisor.run(self._keep_restarting)

    async def _keep_restarting(self) -> None:
        pause = FIRST_PAUSE
        while True:
            self._worker = WorkerProcess(self._store, self._assignment)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), pause)
            if self._closing.is_set():
                return
            self.restarts += 1
            self._note(ended := await self._worker.run())
            pause = min(max(pause * 2, 1), LONGEST_PAUSE) if ended.cause is ExitCause.NOT_STARTED else FIRST_PAUSE

    def _note(self, ended: Exit) -> None:
        self._cannot_start = None
        if ended.cause is ExitCause.NOT_STARTED:
            if not self._closing.is_set():
                self._cannot_start = f"The worker process cannot start, so no run is moving: {ended.how}"
                log.error("%s", self._cannot_start)
        elif ended.cause is ExitCause.DIED:
            log.error("%s", f"The worker process died: {ended.how}\n{ended.dump}".rstrip())
        elif ended.cause is not ExitCause.STOPPED:
            log.error("%s", f"The worker process was frozen, and has been killed\n{ended.dump}".rstrip())
