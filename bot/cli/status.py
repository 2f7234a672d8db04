"""`handrail status` says where a run is. It reads the records directly, because the runtime is slow to import."""

from functools import partial

from handrail.adapters.shared.plain_text import plain
from handrail.bot.cli.context import Opened, opened, print_json, warn
from handrail.bot.settings.schema import Settings
from handrail.bot.wording import status as status_wording
from handrail.runtime.errors import RequestRefused
from handrail.runtime.ids import run_number
from handrail.runtime.status import Status, Summary, find_run, status_of
from handrail.runtime.worker.locks import is_served
from handrail.storage.tables import outbox, runs
from handrail.storage.transaction import Tx


async def show_status(settings: Settings, run: str | None, as_json: bool) -> None:
    async with opened(settings) as database:
        found = await database.store.read(partial(find_status, run, now=database.words.now))
        if as_json:
            print_json(found.model_dump(mode="json"))
        else:
            print(plain(status_wording.answer(database.words, found)))
        warn_if_stalled(database, [found])
        if dead := await database.store.read(lambda tx: outbox.dead_chat(tx, found.chat or "")):
            warn(database.words("status.undelivered", chat=dead.chat, cause=dead.cause.rstrip(".")))


def find_status(run: str | None, tx: Tx, now: float | None = None) -> Status:
    """Return the status of the named run, or of the newest."""
    for record in [find_run(tx, run_number(run))] if run else runs.newest(tx, 1):
        return status_of(tx, record, now)
    raise RequestRefused("There are no runs yet. Start one with: handrail start TASK name=value")


def warn_if_stalled(database: Opened, found: list[Summary]) -> None:
    """A process that was killed leaves its runs marked as running, so warn if no service is there to advance them."""
    if any(run.state.live for run in found) and not is_served(database.store):
        warn(database.words("status.not_served"))
