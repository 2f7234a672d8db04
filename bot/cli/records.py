"""`handrail runs`, `status` and `history`. They only read, so they do without the runtime."""

from functools import partial

from handrail.adapters.messages import Card
from handrail.adapters.shared.plain_text import plain, printable
from handrail.bot.cli.context import Opened, no_database, opened, print_json, warn
from handrail.bot.settings.schema import Settings
from handrail.bot.wording import status as status_wording
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import paragraphs
from handrail.runtime.errors import RequestRefused
from handrail.runtime.ids import run_number
from handrail.runtime.status import Status, Summary, find_run, status_of, summarise
from handrail.runtime.worker.locks import is_served
from handrail.storage.tables import calls, events, outbox, runs
from handrail.storage.transaction import Tx


async def list_runs(settings: Settings, limit: int, as_json: bool) -> None:
    words, found = Words(settings.language, 0), []
    if settings.records.exists():
        async with opened(settings) as database:
            found = await database.store.read(lambda tx: [summarise(tx, run) for run in runs.newest(tx, limit)])
            words = database.words
            _warn_if_stalled(database, found)
    else:
        warn(no_database(settings))
    if as_json:
        print_json([run.model_dump(mode="json") for run in found])
    else:
        print(plain(Card(body=paragraphs(*status_wording.listing(words, found)))) or words("runs.none_at_all"))


async def show_status(settings: Settings, run: str | None, as_json: bool) -> None:
    async with opened(settings) as database:
        found = await database.store.read(partial(_status, run))
        if as_json:
            print_json(found.model_dump(mode="json"))
        else:
            print(plain(status_wording.answer(database.words, found)))
        _warn_if_stalled(database, [found])
        if dead := await database.store.read(lambda tx: outbox.dead_chat(tx, found.chat or "")):
            warn(database.words("status.undelivered", chat=dead.chat, cause=dead.cause.rstrip(".")))


async def show_history(settings: Settings, run: str | None, as_json: bool) -> None:
    from handrail.bot.wording.history import archive_lines, standing

    async with opened(settings) as database:
        found, words = await database.store.read(partial(_status, run)), database.words
        archived = await database.store.read(lambda tx: events.after(tx, run_number(found.id), 0, calls.ALL))
    if as_json:
        print_json([event.model_dump(mode="json") for event in archived])
    else:
        lines = [*archive_lines(words, archived), words("history.times"), "", *standing(words, found)]
        print(printable("\n".join(lines)))


def _status(run: str | None, tx: Tx) -> Status:
    for record in [find_run(tx, run_number(run))] if run else runs.newest(tx, 1):
        return status_of(tx, record)
    raise RequestRefused("There are no runs yet. Start one with: handrail start TASK name=value")


def _warn_if_stalled(database: Opened, found: list[Summary]) -> None:
    """A process that was killed leaves its runs marked as running."""
    if any(run.state.live for run in found) and not is_served(database.store):
        warn(database.words("status.not_served"))
