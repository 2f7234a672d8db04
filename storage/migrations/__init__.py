"""Numbered SQL files, each applied once, in one transaction with the record of it."""

import logging
import sqlite3
from collections.abc import Iterator
from importlib.resources import files

from handrail.storage.errors import StorageError

log = logging.getLogger(__name__)

APPLICATION_ID = int.from_bytes(b"HDRL")


def scripts() -> list[str]:
    found = (file for file in files("handrail.storage.migrations").iterdir() if file.name.endswith(".sql"))
    return [file.read_text(encoding="utf-8") for file in sorted(found, key=lambda file: file.name)]


def pending(connection: sqlite3.Connection) -> list[tuple[int, str]]:
    """Returns the migrations that the database lacks, with their numbers. Raises if it is not ours to write to."""
    owner, applied, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and owner != APPLICATION_ID:
        raise StorageError("it belongs to another program. Set `database` to a new file")
    return after(applied)


def after(applied: int) -> list[tuple[int, str]]:
    known = scripts()
    if applied > len(known):
        raise StorageError(f"a newer Handrail wrote it (format {applied}, not {len(known)}). Upgrade Handrail")
    return list(enumerate(known, start=1))[applied:]


def migrate(connection: sqlite3.Connection) -> None:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        missing = pending(connection)
        if missing and missing[0][0] > 1:
            log.info("Migrating the database to format %d. With a million runs, that takes minutes", missing[-1][0])
        for number, script in missing:
            for statement in statements(script):
                connection.execute(statement)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {number}")


def statements(script: str) -> Iterator[str]:
    # executescript() would commit first, and let two processes both apply the script.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
