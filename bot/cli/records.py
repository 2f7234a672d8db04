"""The commands that work on the database directly, with or without a running service."""

import json
import sys
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace

from handrail.adapters.messages import Card
from handrail.adapters.terminal.rendering import printable, render
from handrail.bot.access.people import People, local_person
from handrail.bot.conversation.arguments import BadArguments, shell_arguments
from handrail.bot.conversation.attachments import BadAttachment, with_local_files
from handrail.bot.conversation.commands import name_among
from handrail.bot.service.errors import SetupError
from handrail.bot.service.places import configured_chat
from handrail.bot.service.settings import Settings
from handrail.bot.wording import inputs
from handrail.bot.wording import status as status_wording
from handrail.bot.wording.archive import archive_lines, standing
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import paragraphs
from handrail.runtime.clock import SystemClock
from handrail.runtime.dispatch import is_served
from handrail.runtime.errors import InvalidInput, RequestRefused, UnknownTask
from handrail.runtime.runtime import Runtime
from handrail.runtime.status import Summary
from handrail.runtime.task import Task
from handrail.storage.records import Origin
from handrail.storage.store import Store
from handrail.storage.tables import outbox


async def start(
    settings: Settings, tasks: Mapping[str, Task], typed: str, arguments: list[str], chat: str | None
) -> None:
    words = local_words(settings)
    if (name := name_among(tasks, typed)) is None:
        raise RequestRefused(plain(inputs.unknown_task(words, UnknownTask(typed, sorted(tasks)))))
    origin = Origin(chat=configured_chat(settings, chat, "--chat")) if chat else None
    task = tasks[name]
    shapes = {name: item.codec.shape for name, item in task.inputs.items()}
    try:
        given = shell_arguments(arguments, task.inputs)
        if not any(shapes[name].is_attached for name in given.keys() & shapes.keys()):
            task.prepare(given)  # before a database is created for it
        async with Store.open(settings.database_path) as store:
            runtime, began = Runtime(store, SystemClock(), tasks, People(settings.roles)), time.time()
            given_files = await with_local_files(runtime, words, task, given)
            run = await runtime.status(await runtime.start(name, given_files, actor=local_person(), origin=origin))
            served = is_served(store)
    except (BadArguments, BadAttachment, InvalidInput) as error:
        if isinstance(error, InvalidInput):
            causes = inputs.problems(words, error, task)
        else:
            causes = [error.worded(words) if isinstance(error, BadArguments) else str(error)]
        raise RequestRefused(plain(inputs.not_started(words, task, causes, "handrail start"))) from None
    print(run.id)
    if run.created_at < began:
        warn(words("notice.already", run=run.id, who=words.person(run.requester), ago=words.ago(run.created_at)))
    if not served:
        warn(words("status.not_served"))


async def list_runs(settings: Settings, limit: int, as_json: bool) -> None:
    words, found = local_words(settings), []
    if settings.database_path.exists():
        async with reading(settings) as (store, runtime):
            found = await runtime.runs(limit)
            _warn_if_stalled(words, store, found)
    else:
        warn(_no_database(settings))
    if as_json:
        print_json([run.model_dump(mode="json") for run in found])
    else:
        print(plain(Card(body=paragraphs(*status_wording.listing(words, found)))) or words("runs.none_at_all"))


async def show_status(settings: Settings, run: str | None, as_json: bool) -> None:
    async with reading(settings) as (store, runtime):
        found = await runtime.status(run or await _latest(runtime))
        words = local_words(settings)
        if as_json:
            print_json(found.model_dump(mode="json"))
        else:
            print(plain(status_wording.answer(words, found)))
        _warn_if_stalled(words, store, [found])
        if dead := await store.read(lambda tx: outbox.dead_chat(tx, found.chat or "")):
            warn(words("status.undelivered", chat=dead.chat, cause=dead.cause))


async def show_history(settings: Settings, run: str | None, as_json: bool) -> None:
    async with reading(settings) as (_, runtime):
        found = await runtime.status(run or await _latest(runtime))
        archived = [event async for event in runtime.history(found.id)]
    if as_json:
        print_json([event.model_dump(mode="json") for event in archived])
    else:
        words = local_words(settings)
        print(
            printable("\n".join([*archive_lines(words, archived), words("history.times"), "", *standing(words, found)]))
        )


@asynccontextmanager
async def reading(settings: Settings) -> AsyncIterator[tuple[Store, Runtime]]:
    if not settings.database_path.exists():
        raise SetupError(_no_database(settings))
    async with Store.open(settings.database_path) as store:
        yield store, Runtime(store, SystemClock(), {}, People(settings.roles))


async def _latest(runtime: Runtime) -> str:
    for run in await runtime.runs(limit=1):
        return run.id
    raise RequestRefused("There are no runs yet. Start one with: handrail start TASK name=value")


def _no_database(settings: Settings) -> str:
    fix = "If yours is elsewhere, pass --config or set HANDRAIL_DATABASE."
    return f"There is no database {settings.database_path} yet. {fix}"


def _warn_if_stalled(words: Words, store: Store, found: list[Summary]) -> None:
    """A process that was killed leaves its runs marked as running."""
    if any(run.state.live for run in found) and not is_served(store):
        warn(words("status.not_served"))


def local_words(settings: Settings) -> Words:
    return Words(settings.language, time.time(), local_person(), People(settings.roles))


def plain(card: Card) -> str:
    return render(replace(card, buttons=())).plain


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False, indent=2))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)
