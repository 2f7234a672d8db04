"""`handrail drill`: a rehearsal of a stop and a takeover, with a task that changes nothing."""

import asyncio
import json
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from handrail.adapters.registry import id_of
from handrail.bot.access.people import People, local_person
from handrail.bot.cli.chat import TerminalChat
from handrail.bot.cli.context import people_on_record
from handrail.bot.delivery.default_chats import configured_origin
from handrail.bot.service.drill_task import NAME, drill_tasks
from handrail.bot.service.interpreter import stop_on_signals
from handrail.bot.service.process import serving
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.bot.settings.task_files import load_tasks
from handrail.bot.wording.catalogue import Words
from handrail.runtime.base.clock import Clock, SystemClock
from handrail.runtime.errors import RequestRefused
from handrail.runtime.roles import OPERATOR
from handrail.runtime.runtime import Runtime
from handrail.runtime.worker.locks import is_served
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Origin, State
from handrail.storage.store import Store
from handrail.storage.tables import message_links
from handrail.text import printable

POLL_SECONDS = 0.1

STAGES = ("write", "stop", "package", "claim", "resolve", "handback")
BY_PEOPLE = {EventKind.CLAIMED: "claim", EventKind.RESOLVED: "resolve", EventKind.HANDED_BACK: "handback"}


@dataclass(frozen=True)
class Stage:
    name: str
    completed: bool = False
    by: str | None = None
    """The person who completed the stage, or None if Handrail did."""
    seconds: float | None = None
    """The time since the previous stage was completed."""


class Drill:
    def __init__(self, clock: Clock, origin: Origin, timeout: float, on_stage: Callable[[Stage], None]) -> None:
        """`timeout` is for the whole drill."""
        self.run = ""
        self._clock = clock
        self._origin = origin
        self._timeout = timeout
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
        """Start the drill, and yield an event that is set when it is over. Leaving closes an unfinished run."""
        over = asyncio.Event()
        self._last_at = self._clock.now()
        self.run = await runtime.start(NAME, actor=local_person(), origin=self._origin)
        stages_task = asyncio.create_task(self._run_stages(store, runtime, handed_over))
        waits = (stages_task, asyncio.create_task(self._clock.sleep(self._timeout)))
        for wait in waits:
            wait.add_done_callback(lambda _: over.set())
        try:
            yield over
        finally:
            for wait in waits:
                wait.cancel()
            with suppress(asyncio.CancelledError, RequestRefused):  # someone has steered the run out of the drill's way
                await stages_task
            await self._note_people(runtime)
            await self._close_run(runtime)

    async def _run_stages(self, store: Store, runtime: Runtime, handed_over: asyncio.Event) -> None:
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

    async def _close_run(self, runtime: Runtime) -> None:
        """Close the run, or the operators would be reminded of a drill that nobody is following."""
        status, me = await runtime.status(self.run), local_person()
        with suppress(RequestRefused):  # it has ended, or is about to
            if status.owner not in (None, me):
                await runtime.assign(self.run, me, actor=me)
            await runtime.close(self.run, "drill", actor=me)


async def run_drill(settings: Settings, chat: str | None, minutes: float, as_json: bool) -> bool:
    """Return True if every stage was completed."""
    words = Words(settings.language, time.time())
    if settings.platforms or chat:
        people = await people_on_record(settings)
        origin, words = _origin(settings, people, chat), replace(words, listed=people)
        _say(
            words(
                "drill.begins", chat=people.channels.get(OPERATOR, origin.chat), duration=words.duration(minutes * 60)
            )
        )
        drill = Drill(SystemClock(), origin, minutes * 60, lambda stage: _say(_line(words, stage)))
        await _on_platforms(settings, drill)
    else:
        drill = Drill(SystemClock(), Origin(chat=local_person(), private=True), minutes * 60, lambda _: None)
        with tempfile.TemporaryDirectory() as folder:
            practice = Settings.model_construct(database=Path(folder) / "handrail.db", language=settings.language)
            await TerminalChat(practice, {}).run(greeting=words("drill.in_terminal"), script=drill.under_way)
    stages = drill.stages
    missed = next((stage.name for stage in stages if not stage.completed), None)
    if as_json:
        report = {"run": drill.run, "completed": not missed, "stages": [asdict(stage) for stage in stages]}
        print(json.dumps(report, indent=2))
    else:
        verdict = words(f"drill.missed_{missed}") if missed else words("drill.passed")
        print(printable("\n".join([words("drill.title", run=drill.run), *(_line(words, s) for s in stages), verdict])))
    return not missed


async def _on_platforms(settings: Settings, drill: Drill) -> None:
    stop, clock, is_new = stop_on_signals(), SystemClock(), not settings.records.exists()
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(Store.open(settings.records))
        if settings.temporal or is_served(store):
            service, runtime = None, Runtime(store, clock, drill_tasks(settings.language), People.of(settings))
        else:  # runs that are on record would block without their tasks
            service = await stack.enter_async_context(
                serving(store, clock, settings, {} if is_new else load_tasks(settings), supervised=not is_new)
            )
            runtime = service.runtime
        async with drill.under_way(store, runtime, asyncio.Event()) as over:
            ending = asyncio.create_task(stop.wait())
            ending.add_done_callback(lambda _: over.set())
            try:
                await (service.until(over) if service else over.wait())
            finally:
                ending.cancel()
        if service:
            await service.finish_posting()


def _origin(settings: Settings, people: People, chat: str | None) -> Origin:
    operators = people.holders_of(OPERATOR)
    if not operators:
        raise SetupError("Nobody could claim the drill's run. To make an operator: handrail pair")
    if chat:
        return configured_origin(settings, chat, "--chat")
    if channel := people.channel_of(OPERATOR):
        return configured_origin(settings, id_of(channel[0]), "channels.operator")
    return configured_origin(settings, operators[0], "The first operator", private=True)


def _line(words: Words, stage: Stage) -> str:
    name = words(f"drill.{stage.name}")
    if not stage.completed:
        return words("drill.not_done", stage=name)
    seconds = stage.seconds or 0
    took = words("time.seconds", count=f"{seconds:.1f}") if seconds < 60 else words.duration(seconds)
    return words("drill.done", stage=name, who=words.account(stage.by or "Handrail"), duration=took)


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
