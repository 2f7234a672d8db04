"""Runs one worker for each chat, so that each chat keeps its order and none waits for another."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Self

from handrail.runtime.base.clock import Alarm, Clock
from handrail.runtime.base.supervisor import Supervisor


class ChatWorkers:
    def __init__(self, name: str, clock: Clock, work: Callable[[str, Alarm], Awaitable[None]]) -> None:
        """`work(chat, alarm)` returns when the chat has nothing left. The alarm rings when there is more."""
        self._clock = clock
        self._work = work
        self._workers: dict[str, tuple[asyncio.Task[None], Alarm]] = {}
        self._kicked: set[str] = set()
        self.is_open = False
        self.supervisor = Supervisor(name)

    async def __aenter__(self) -> Self:
        self.is_open = True
        return self

    async def __aexit__(self, *_: object) -> None:
        self.is_open = False
        workers = [worker for worker, _ in self._workers.values()]
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)

    def kick(self, chat: str) -> None:
        if not self.is_open:
            return
        self._kicked.add(chat)
        if chat in self._workers:
            self._workers[chat][1].ring()
        else:
            alarm = Alarm(self._clock)
            self._workers[chat] = (asyncio.create_task(self._run(chat, alarm)), alarm)

    async def idle(self, chat: str | None) -> None:
        while workers := [worker for name, (worker, _) in self._workers.items() if chat in (None, name)]:
            await asyncio.wait(workers)

    async def _run(self, chat: str, alarm: Alarm) -> None:
        try:
            while chat in self._kicked:
                self._kicked.discard(chat)
                await self.supervisor.run(partial(self._work, chat, alarm))
        finally:
            del self._workers[chat]
