"""SQLite connections that run a whole transaction in one visit to their thread."""

import asyncio
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import aiosqlite
from filelock import FileLock

from handrail.storage import migrations
from handrail.storage.errors import StorageError
from handrail.storage.transaction import Mergeable, Operation, Result, Signal, Tx

BUSY_SECONDS = 5
OLDEST_SQLITE = (3, 35)  # for RETURNING

Committed = tuple[list[Any], list[tuple[Signal, str]]]
"""Each operation's result, and the signals that they gave."""


class Connection(aiosqlite.Connection):
    """aiosqlite's own methods cross to the thread once a statement, which costs more than the statement."""

    @classmethod
    async def open(cls, path: Path, *, writer: bool) -> Self:
        connection = cls(partial(connect, path, writer=writer), iter_chunk_size=64)
        try:
            await connection
        except (sqlite3.Error, OSError, StorageError) as error:
            await asyncio.to_thread(connection._thread.join)  # or it would report back to a loop that has closed
            raise StorageError(f"Cannot open the database {path}: {error}.") from error
        return connection

    async def read(self, operation: Operation[Result]) -> Result:
        result: Result = await self._execute(read, self._conn, operation)  # type: ignore[no-untyped-call]
        return result

    async def write(self, operations: Sequence[Operation[Any]]) -> Committed:
        """Commit them together. One that raises leaves no trace, and has its exception as its result."""
        with _as_storage_error():
            committed: Committed = await self._execute(self._write, operations)  # type: ignore[no-untyped-call]
        return committed

    def _write(self, operations: Sequence[Operation[Any]]) -> Committed:
        # A savepoint around each operation would add two statements to every step, for a rare case. Instead, one
        # that fails halfway rolls the commit back and the others are run again without it.
        groups = [
            list(group)
            for _, group in groupby(operations, key=lambda op: type(op) if isinstance(op, Mergeable) else object())
        ]
        failures: dict[int, Exception] = {}
        while True:
            tx = Tx(self._conn)
            results: list[Any] = []
            with self._conn:
                self._conn.execute("BEGIN IMMEDIATE")
                for index, group in enumerate(groups):
                    changes = self._conn.total_changes
                    try:
                        results += [failures[index]] * len(group) if index in failures else _apply(tx, group)
                    except sqlite3.OperationalError:
                        raise
                    except Exception as error:
                        results += [error] * len(group)
                        if self._conn.total_changes != changes:
                            failures[index] = error
                            self._conn.rollback()
                            break
                else:
                    return results, list(tx.signals)


def read(connection: sqlite3.Connection, operation: Operation[Result]) -> Result:
    with _as_storage_error(), connection:
        connection.execute("BEGIN")  # one snapshot for all of its queries
        return operation(Tx(connection))


@contextmanager
def _as_storage_error() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StorageError(f"The database failed: {error}.") from error


def _apply(tx: Tx, group: list[Any]) -> list[Any]:
    return group[0].apply_all(tx, group) if isinstance(group[0], Mergeable) else [group[0](tx)]


def connect(path: Path, *, writer: bool) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StorageError(f"this Python has SQLite {sqlite3.sqlite_version}. Use one with 3.35 or later")
    connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, cached_statements=512)
    try:
        if not writer:
            connection.execute("PRAGMA query_only = ON")
            return connection
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")
        outdated = migrations.pending(connection)
        if outdated or connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            # SQLite does not wait for a busy database when it changes journal mode.
            with FileLock(f"{path}.setup.lock", timeout=60):
                connection.execute("PRAGMA journal_mode = WAL")
                migrations.migrate(connection)
    except BaseException:
        connection.close()
        raise
    return connection
