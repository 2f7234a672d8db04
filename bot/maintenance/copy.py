"""Copies a SQLite database and its files into PostgreSQL, for `handrail copy` and `handrail restore`."""

import tempfile
from functools import partial
from pathlib import Path

from handrail.bot.settings.errors import SetupError
from handrail.runtime.worker.locks import SERVE_LOCK
from handrail.storage.blobs import Altered
from handrail.storage.database import Database
from handrail.storage.sqlite.database import SqliteFile
from handrail.storage.store import Store
from handrail.storage.tables import artifacts


async def copy_into(target: Database, source: SqliteFile) -> tuple[int, int]:
    from handrail.storage.postgres.database import Postgres
    from handrail.storage.postgres.importer import move_in

    assert isinstance(target, Postgres)
    source.examine()
    refusal = "A service is using {}, and would go on from where the copy is. Stop it first."
    async with (
        source.hold(SERVE_LOCK, refusal=refusal.format(source)),
        target.hold(SERVE_LOCK, refusal=refusal.format(target)),
    ):
        with tempfile.TemporaryDirectory() as folder:
            source.snapshot((snapshot := SqliteFile(Path(folder, "copy.db"))).path)
            async with Store.open(snapshot) as migrated:
                files = sorted({*await migrated.read(artifacts.every_file), *source.files.listed()})
                try:
                    rows = await migrated.read(partial(move_in, target, source.files, files))
                except Altered as error:
                    raise SetupError(f"{error}, so nothing was copied. Put it back from a backup.") from None
    return rows, len(files)
