"""`handrail copy` copies a SQLite installation to PostgreSQL."""

from handrail.bot.maintenance.copy import copy_into
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.storage.database import URL_SCHEMES, database_at
from handrail.storage.sqlite.database import SqliteFile


async def run_copy(settings: Settings, url: str) -> None:
    source = settings.records
    if not isinstance(source, SqliteFile) or not url.startswith(URL_SCHEMES):
        raise SetupError("It copies from the SQLite file that `database` names, to a postgresql:// URL given as --to.")
    rows, files = await copy_into(target := database_at(url), source)
    print(
        f"Copied {rows:,} rows and {files:,} stored files to {target}, and read them all back. {source} is as it was."
    )
    print("Now set `database` to that URL. Never serve the old file again: both would carry on the same runs.")
