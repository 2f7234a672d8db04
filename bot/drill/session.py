"""Where a drill runs: beside the service, in its place, or in this terminal."""

import asyncio
import json
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from dataclasses import asdict
from pathlib import Path

from handrail.adapters.shared.plain_text import printable
from handrail.bot.access.people import People, local_person
from handrail.bot.cli.opening import people_on_record
from handrail.bot.cli.terminal import TerminalChat
from handrail.bot.drill.rehearsal import Rehearsal, Stage
from handrail.bot.drill.task import drill_tasks
from handrail.bot.service.errors import SetupError
from handrail.bot.service.places import configured_chat
from handrail.bot.service.process import serving, stop_on_signals
from handrail.bot.service.settings import Settings
from handrail.bot.service.task_files import load_tasks
from handrail.bot.wording.catalogue import Words
from handrail.runtime.base.clock import SystemClock
from handrail.runtime.roles import OPERATOR
from handrail.runtime.runtime import Runtime
from handrail.runtime.worker.locks import is_served
from handrail.storage.records.runs import Origin
from handrail.storage.store import Store


async def run_drill(settings: Settings, chat: str | None, minutes: float, as_json: bool) -> bool:
    """Whether every stage was completed."""
    words = Words(settings.language, time.time())
    if settings.slack or settings.telegram or chat:
        people = await people_on_record(settings)
        origin = _origin(settings, people, chat)
        _say(
            words(
                "drill.begins", chat=people.channels.get(OPERATOR, origin.chat), duration=words.duration(minutes * 60)
            )
        )
        rehearsal = Rehearsal(SystemClock(), origin, minutes * 60, lambda stage: _say(_line(words, stage)))
        await _on_platforms(settings, rehearsal)
    else:
        rehearsal = Rehearsal(SystemClock(), Origin(chat=local_person(), private=True), minutes * 60, lambda _: None)
        with tempfile.TemporaryDirectory() as folder:
            practice = Settings.model_construct(database=Path(folder) / "handrail.db", language=settings.language)
            await TerminalChat(practice, {}).run(greeting=words("drill.in_terminal"), script=rehearsal.under_way)
    stages = rehearsal.stages
    missed = next((stage.name for stage in stages if not stage.completed), None)
    if as_json:
        report = {"run": rehearsal.run, "completed": not missed, "stages": [asdict(stage) for stage in stages]}
        print(json.dumps(report, indent=2))
    else:
        verdict = words(f"drill.missed_{missed}") if missed else words("drill.passed")
        print(
            printable("\n".join([words("drill.title", run=rehearsal.run), *(_line(words, s) for s in stages), verdict]))
        )
    return not missed


async def _on_platforms(settings: Settings, rehearsal: Rehearsal) -> None:
    stop, clock, is_new = stop_on_signals(), SystemClock(), not settings.records.exists()
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(Store.open(settings.records))
        if settings.temporal or is_served(store):
            service, runtime = None, Runtime(store, clock, drill_tasks(settings.language), People(settings.roles))
        else:  # runs that are on record would block without their tasks
            service = await stack.enter_async_context(
                serving(store, clock, settings, {} if is_new else load_tasks(settings))
            )
            runtime = service.runtime
        async with rehearsal.under_way(store, runtime, asyncio.Event()) as over:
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
        return Origin(chat=configured_chat(settings, chat, "--chat"))
    if channel := people.channels.get(OPERATOR):
        return Origin(chat=configured_chat(settings, channel, "channels.operator"))
    return Origin(chat=configured_chat(settings, operators[0], "The first operator"), private=True)


def _line(words: Words, stage: Stage) -> str:
    name = words(f"drill.{stage.name}")
    if not stage.completed:
        return words("drill.not_done", stage=name)
    seconds = stage.seconds or 0
    took = words("time.seconds", count=f"{seconds:.1f}") if seconds < 60 else words.duration(seconds)
    return words("drill.done", stage=name, who=stage.by or "Handrail", duration=took)


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
