"""`handrail runs` lists the runs."""

from handrail.adapters.messages import Card
from handrail.adapters.shared.plain_text import plain
from handrail.bot.cli.context import no_database, opened, print_json, warn
from handrail.bot.cli.status import warn_if_stalled
from handrail.bot.settings.schema import Settings
from handrail.bot.wording import status as status_wording
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import paragraphs
from handrail.runtime.status import summarise
from handrail.storage.tables import runs


async def list_runs(settings: Settings, limit: int, as_json: bool) -> None:
    words, found = Words(settings.language, 0), []
    if settings.records.exists():
        async with opened(settings) as database:
            words = database.words
            found = await database.store.read(
                lambda tx: [summarise(tx, run, words.now) for run in runs.newest(tx, limit)]
            )
            warn_if_stalled(database, found)
    else:
        warn(no_database(settings))
    if as_json:
        print_json([run.model_dump(mode="json") for run in found])
    else:
        print(plain(Card(body=paragraphs(*status_wording.listing(words, found)))) or words("runs.none_at_all"))
