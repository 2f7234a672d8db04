"""`handrail runs` lists and searches the runs."""

import time
from collections.abc import Collection

from handrail.adapters.messages import Card
from handrail.adapters.shared.plain_text import plain
from handrail.bot.cli.context import no_database, opened, print_json, warn
from handrail.bot.cli.status import warn_if_stalled
from handrail.bot.run_filter import BadFilter, read_filter
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.bot.wording import status as status_wording
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import paragraphs
from handrail.runtime.status import summarise
from handrail.storage.tables import search
from handrail.storage.tables.search import Filter


def filter_of(
    settings: Settings, words: str, states: Collection[str], tasks: Collection[str], since: str, until: str
) -> Filter:
    states = [state for given in states for state in given.split(",")]
    try:
        return read_filter(words, states, tasks, since, until, now=time.time(), zone=settings.timezone)
    except BadFilter as error:
        raise SetupError(f"--{'search' if error.part == 'words' else error.part}: {error}") from None


async def list_runs(settings: Settings, wanted: Filter, limit: int, as_json: bool) -> None:
    words, found = Words(settings.language, 0), []
    if settings.records.exists():
        async with opened(settings) as database:
            words = database.words
            found = await database.store.read(
                lambda tx: [summarise(tx, run, words.now) for run in search.find(tx, None, wanted, limit)]
            )
            warn_if_stalled(database, found)
    else:
        warn(no_database(settings))
    if as_json:
        print_json([run.model_dump(mode="json") for run in found])
    else:
        none = words("runs.none_at_all" if wanted.is_empty else "run_filter.none")
        print(plain(Card(body=paragraphs(*status_wording.listing(words, found)))) or none)
