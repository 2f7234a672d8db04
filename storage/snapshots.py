"""Looking at a database, and copying it, without disturbing the service that has it open. Every call here blocks."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from handrail.storage import migrations, sqlite
from handrail.storage.errors import StorageError
from handrail.storage.transaction import Operation, Result


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """It is neither created nor migrated."""
    if not path.is_file():
        raise StorageError(f"There is no database {path}. Pass --config, or set HANDRAIL_DATABASE.")
    try:
        with closing(sqlite.connect(path, writer=False)) as connection:
            migrations.pending(connection)
            yield connection
    except (sqlite3.Error, StorageError) as error:
        raise StorageError(f"Cannot read the database {path}: {str(error).rstrip('.')}.") from error


def read(path: Path, operation: Operation[Result]) -> Result:
    """On a connection of its own, for what is too long to hold up the store's."""
    with _opened(path) as connection:
        return sqlite.read(connection, operation)


def examine(path: Path) -> int:
    """Raises if it is damaged. Returns how many migrations it lacks."""
    with _opened(path) as connection:
        if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise StorageError(f"it is damaged ({' '.join(verdict.split())}). Restore a backup")
        return len(migrations.pending(connection))


def copy(path: Path, target: Path) -> None:
    """As it was at one moment."""
    with _opened(path) as connection, closing(sqlite3.connect(target)) as written:
        connection.backup(written)
