"""Takes the drill's run as far as the operators, then follows what they do, from its events."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from handrail.bot.access.people import local_person
from handrail.bot.drill.task import NAME
from handrail.runtime.base.clock import Clock
from handrail.runtime.errors import RequestRefused
from handrail.runtime.runtime import Runtime
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Origin, State
from handrail.storage.store import Store
from handrail.storage.tables import message_links

POLL_SECONDS = 0.1

STAGES = ("write", "stop", "package", "claim", "resolve", "handback")
BY_PEOPLE = {EventKind.CLAIMED: "claim", EventKind.RESOLVED: "resolve", EventKind.HANDED_BACK: "handback"}


@dataclass(frozen=True)
class Stage:
    name: str
    completed: bool = False
    by: str | None = None
    """The person, if it was one."""
    seconds: float | None = None
    """Since the stage before."""


class Rehearsal:
    def __init__(self, clock: Clock, origin: Origin, patience: float, on_stage: Callable[[Stage], None]) -> None:
        """`patience` is for the whole drill."""
        self.run = ""
        self._clock = clock
        self._origin = origin
        self._patience = patience
        self._on_stage = on_stage
        self._done: dict[str, Stage] = {}
        self._last_at = clock.now()

    @property
    def stages(self) -> list[Stage]:
        return [self._done.get(name, Stage(name)) for name in STAGES]

    @asynccontextmanager
    async def under_way(
        self, store: Store, runtime: Runtime, handed_over: asyncio.Event
    ) -> AsyncIterator[asyncio.Event]:
        """Gives an event for when it is over. Leaving closes the run if it is unfinished."""
        over = asyncio.Event()
        self._last_at = self._clock.now()
        self.run = await runtime.start(NAME, actor=local_person(), origin=self._origin)
        playing = asyncio.create_task(self._play(store, runtime, handed_over))
        waits = (playing, asyncio.create_task(self._clock.sleep(self._patience)))
        for wait in waits:
            wait.add_done_callback(lambda _: over.set())
        try:
            yield over
        finally:
            for wait in waits:
                wait.cancel()
            with suppress(asyncio.CancelledError, RequestRefused):  # someone has steered the run out of the drill's way
                await playing
            await self._note_people(runtime)
            await self._tidy_up(runtime)

    async def _play(self, store: Store, runtime: Runtime, handed_over: asyncio.Event) -> None:
        if (await runtime.wait(self.run)).state is not State.BLOCKED:
            return
        self._reach("write", (await runtime.status(self.run)).since)
        await runtime.stop(self.run, actor=local_person())
        self._reach("stop", (await runtime.wait(self.run)).since)
        await runtime.takeover(self.run, actor=local_person())
        await runtime.wait(self.run)
        [held] = [event async for event in runtime.history(self.run) if event.kind is EventKind.HELD][-1:]
        while not (delivered_at := await store.read(partial(message_links.first_shown_at, question_id=held.id))):
            await asyncio.sleep(POLL_SECONDS)
        self._reach("package", delivered_at)
        handed_over.set()
        while not (await runtime.status(self.run)).state.final:
            await self._note_people(runtime)
            await asyncio.sleep(POLL_SECONDS)

    async def _note_people(self, runtime: Runtime) -> None:
        async for event in runtime.history(self.run):
            if (name := BY_PEOPLE.get(event.kind)) and name not in self._done:
                self._reach(name, event.at, event.actor)

    def _reach(self, name: str, at: float, by: str | None = None) -> None:
        self._done[name] = stage = Stage(name, True, by, round(max(at - self._last_at, 0), 2))
        self._last_at = max(at, self._last_at)
        self._on_stage(stage)

    async def _tidy_up(self, runtime: Runtime) -> None:
        """Otherwise the operators would be reminded of a drill that nobody is following."""
        status, me = await runtime.status(self.run), local_person()
        with suppress(RequestRefused):  # it has ended, or is about to
            if status.owner not in (None, me):
                await runtime.assign(self.run, me, actor=me)
            await runtime.close(self.run, "drill", actor=me)
