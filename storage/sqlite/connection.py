"""SQLite connections that run a whole transaction in one visit to their thread."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, Self

import aiosqlite
from filelock import FileLock

from handrail.storage import migrations
from handrail.storage.errors import StorageError
from handrail.storage.transaction import Committed, Mergeable, Notifications, Operation, Result, Tx, apply_together

BUSY_SECONDS = 5
OLDEST_SQLITE = (3, 35)  # for RETURNING


class WriteLock:
    """Decides which thread may use the writing connection, and tells that thread whether another is waiting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[int, float] = {}
        self.release = self._lock.release

    @property
    def wanted_since(self) -> float:
        """It is infinite if no thread is waiting."""
        return min(self._waiting.copy().values(), default=inf)

    def acquire(self) -> None:
        self._waiting[thread := threading.get_ident()] = time.monotonic()
        self._lock.acquire()
        del self._waiting[thread]


class Connection(aiosqlite.Connection):
    """Adds whole-transaction calls, since aiosqlite's trip to the thread for each statement costs more than it does."""

    require_files: Callable[[], None]
    """Raises if the files that the connection has open have been deleted or replaced."""
    announce: Callable[[Notifications], None]
    """Passes the notifications of a commit on to the worker processes."""
    lock: WriteLock

    @classmethod
    async def open(cls, path: Path, *, writer: bool) -> Self:
        connection = cls(partial(connect, path, writer=writer), iter_chunk_size=64)
        connection.lock = WriteLock()
        try:
            await connection
        except (sqlite3.Error, OSError, StorageError) as error:
            await asyncio.to_thread(connection._thread.join)  # or it would report back to a loop that has closed
            raise StorageError(f"Cannot open the database {path}: {error}.") from error
        return connection

    @property
    def unwrapped(self) -> sqlite3.Connection:
        """Any thread may use it while it holds `lock`."""
        return self._conn

    async def read(self, operation: Operation[Result]) -> Result:
        result: Result = await self._execute(read, self._conn, operation)  # type: ignore[no-untyped-call]
        return result

    async def write(self, operations: Sequence[Operation[Any]]) -> Committed:
        with as_storage_error():
            committed: Committed = await self._execute(self.write_on_this_thread, operations)  # type: ignore[no-untyped-call]
        self.announce(committed[1])
        return committed

    def give_up(self) -> None:
        """Does nothing, because SQLite never waits long."""

    def write_on_this_thread(self, operations: Sequence[Operation[Any]]) -> Committed:
        if not are_steps(operations):  # they are spared that cost, but an action's intent never is
            self.require_files()
        self.lock.acquire()
        try:
            return self._write(operations)
        finally:
            self.lock.release()

    def _write(self, operations: Sequence[Operation[Any]]) -> Committed:
        with self._conn:
            begin = partial(self._conn.execute, "BEGIN IMMEDIATE")
            return apply_together(self._conn, operations, begin, sqlite3.OperationalError)


def are_steps(operations: Sequence[Operation[Any]]) -> bool:
    return all(isinstance(operation, Mergeable) for operation in operations)


def read(connection: sqlite3.Connection, operation: Operation[Result]) -> Result:
    with as_storage_error():
        connection.execute("BEGIN")  # one snapshot for all of its queries
        try:
            return operation(Tx(connection))
        finally:
            if connection.in_transaction:
                connection.execute("ROLLBACK")  # the method of that name would compile its statement each time


@contextmanager
def as_storage_error() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StorageError(f"The database failed: {error}.") from error


def connect(path: Path, *, writer: bool) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StorageError(f"this Python has SQLite {sqlite3.sqlite_version}. Use one with 3.35 or later")
    connection = sqlite3.connect(
        path, timeout=BUSY_SECONDS, isolation_level=None, cached_statements=512, check_same_thread=not writer
    )
    try:
        if not writer:
            connection.execute("PRAGMA query_only = ON")
            return connection
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")  # only macOS has it, and needs it
        connection.execute("PRAGMA foreign_keys = ON")
        outdated = migrations.pending(connection)
        if outdated or connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            # SQLite does not wait for a busy database when it changes journal mode.
            with FileLock(f"{path}.setup.lock", timeout=60):
                connection.execute("PRAGMA journal_mode = WAL")
                migrations.migrate(connection)
        # A statement of many rows would otherwise write what undoes it to a new file. A migration may need that room.
        connection.execute("PRAGMA temp_store = MEMORY")
    except BaseException:
        connection.close()
        raise
    return connection
