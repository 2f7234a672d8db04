"""`handrail history` prints every event of a run."""

from functools import partial

from handrail.bot.cli.context import opened, print_json
from handrail.bot.cli.status import find_status
from handrail.bot.settings.schema import Settings
from handrail.bot.wording.history import archive_lines, standing, zone_line
from handrail.bot.wording.refusals import IN_A_FILE, history_lines
from handrail.runtime.ids import run_number
from handrail.storage.tables import calls, events, refusals
from handrail.storage.tables.pages import NEWEST
from handrail.text import printable


async def show_history(settings: Settings, run: str | None, as_json: bool) -> None:
    async with opened(settings) as database:
        found, words = await database.store.read(partial(find_status, run)), database.words
        archived = await database.store.read(lambda tx: events.after(tx, run_number(found.id), 0, calls.ALL))
        refused = await database.store.read(lambda tx: refusals.on_run(tx, run_number(found.id), NEWEST, IN_A_FILE))
    if as_json:
        print_json([event.model_dump(mode="json") for event in archived])
    else:
        lines = [
            *archive_lines(words, archived),
            *history_lines(words, refused),
            zone_line(words),
            "",
            *standing(words, found),
        ]
        print(printable("\n".join(lines)))
