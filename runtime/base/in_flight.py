"""Tracks a run's work in this process that cancelling does not end at once, and that can outlast an execution."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from handrail.storage.records.runs import Going


class InFlight:
    def __init__(self) -> None:
        self._going: dict[object, tuple[str, str]] = {}
        self._stoppable: dict[asyncio.Event, str] = {}
        self._quiet: asyncio.Event | None = None
        """It is made only if someone waits, which in most executions nobody does."""

    def begin(self, name: str, kind: str) -> Callable[..., None]:
        """Notes that a piece of work has begun. Returns the function to call when it has ended."""
        token = object()
        self._going[token] = (name, kind)

        def end(*_: object) -> None:
            del self._going[token]
            if self._quiet and not self._going:
                self._quiet.set()

        return end

    @contextmanager
    def stoppable(self, name: str) -> Iterator[asyncio.Event]:
        """Marks work that a stop may end, and gives the event that is set when one does."""
        self._stoppable[stop := asyncio.Event()] = name
        try:
            yield stop
        finally:
            del self._stoppable[stop]

    def end_stoppable(self) -> list[str]:
        """Returns the names of the work that it has told to end."""
        for stop in self._stoppable:
            stop.set()
        return list(self._stoppable.values())

    def going(self) -> list[Going]:
        """Lists each name once, under its first kind, so that an action's thread is listed as the action."""
        kinds: dict[str, str] = {}
        for name, kind in self._going.values():
            kinds.setdefault(name, kind)
        return [Going(name=name, kind=kind) for name, kind in kinds.items()]

    async def quiet(self) -> None:
        while self._going:
            self._quiet = self._quiet or asyncio.Event()
            self._quiet.clear()
            await self._quiet.wait()
