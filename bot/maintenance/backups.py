"""A backup is a zip of the database at one moment, and of the stored files."""

import asyncio
import os
import re
import tempfile
import time
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile
from zlib import error as DamagedStream

from handrail.bot.maintenance.copy import copy_into
from handrail.bot.settings.errors import SetupError
from handrail.runtime.controls.restore import hand_runs_to_operators
from handrail.storage import disk
from handrail.storage.blobs import Altered, BlobStore
from handrail.storage.database import Database
from handrail.storage.sqlite.database import SqliteFile
from handrail.storage.store import Store
from handrail.storage.tables import artifacts, auth_tokens, inbox
from handrail.storage.transaction import Tx

DATABASE = "handrail.db"
_STORED_FILE = re.compile(r"files/([0-9a-f]{64})/(?!\.\.?$)([^/]+)")


def back_up(database: Database, target: Path) -> tuple[Path, int, list[str]]:
    """Return the zip's path, the number of files in it, and what is wrong with any that were left out."""
    target = target / time.strftime("handrail-%Y%m%d-%H%M%S.zip") if target.is_dir() else target
    if os.path.lexists(target):
        raise SetupError(f"{target} exists, and was left as it is. Give another name, or a folder.")
    blobs, count, faults = database.files, 0, []
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".backup-") as folder:
            database.snapshot(copy := Path(folder, DATABASE))
            SqliteFile(copy).examine()
            with open(draft := Path(folder, "draft"), "xb") as file:
                with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
                    archive.write(copy, DATABASE)
                    # The files are listed after the snapshot, since a file is stored before any record names it.
                    saved = set(SqliteFile(copy).read(artifacts.every_file))
                    for digest, name in saved | set(blobs.listed()):
                        try:
                            archive.writestr(f"files/{digest}/{name}", blobs.read(digest, name))
                            count += 1
                        except Altered as error:  # any other that is missing has just been swept away
                            faults += [str(error)] * (error.found != "missing" or (digest, name) in saved)
                file.flush()
                os.fchmod(file.fileno(), 0o600)
                disk.flush(file.fileno())
            draft.rename(target)
    except OSError as error:
        raise SetupError(
            f"Cannot write {target}: {error.strerror}. Choose a folder that exists and has room."
        ) from None
    return target, count, faults


def restore(backup: Path, database: Database, *, is_latest: bool) -> int:
    """Returns how many runs go to the operators."""
    if isinstance(database, SqliteFile):
        return _unpack(backup, database.path, is_latest)
    with tempfile.TemporaryDirectory() as folder:
        held = _unpack(backup, unpacked := Path(folder, DATABASE), is_latest)
        asyncio.run(copy_into(database, SqliteFile(unpacked)))
    return held


def _unpack(backup: Path, database: Path, is_latest: bool) -> int:
    """The database is moved into place last, so a failed restore never leaves a partial one."""
    for taken in filter(Path.exists, (database, Path(f"{database}-wal"))):
        raise SetupError(f"{taken} exists, and was left as it is. Stop the service, and move {database.name}* away.")
    try:
        with tempfile.TemporaryDirectory(dir=database.parent, prefix=".restore-") as folder, ZipFile(backup) as archive:
            copy, blobs = Path(archive.extract(DATABASE, folder)), BlobStore.beside(database)
            SqliteFile(copy).examine()
            for stored in filter(None, map(_STORED_FILE.fullmatch, archive.namelist())):
                if blobs.put(stored[2], archive.read(stored[0])) != stored[1]:
                    raise BadZipFile(f"{stored[2]} does not match its digest")
            held = asyncio.run(_prepare(copy, is_latest))
            SqliteFile(copy).snapshot(whole := Path(folder, "whole.db"))
            whole.rename(database)
    except (BadZipFile, DamagedStream, KeyError, Altered) as error:
        raise SetupError(
            f"{backup} is no whole Handrail backup ({error}). No database was written. Try another."
        ) from None
    except OSError as error:
        raise SetupError(f"Cannot restore: {error.filename}: {error.strerror}. No database was written.") from None
    return held


async def _prepare(copy: Path, is_latest: bool) -> int:
    async with Store.open(copy) as store:
        return 0 if is_latest else await store.write(_distrust_records)


def _distrust_records(tx: Tx) -> int:
    inbox.mark_all_handled(tx)
    auth_tokens.clear(tx)
    return hand_runs_to_operators(tx, time.time())
