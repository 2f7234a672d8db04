"""A SQLite file, with its locks and its stored files beside it."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from glob import escape
from pathlib import Path

from handrail.storage import migrations
from handrail.storage.blobs import BlobStore
from handrail.storage.database import Connections, Writer
from handrail.storage.errors import StorageError
from handrail.storage.sqlite import locks
from handrail.storage.sqlite.connection import Connection, connect, read
from handrail.storage.sqlite.write_client import writing_through_parent
from handrail.storage.sqlite.write_server import WorkerSockets, WriteServer
from handrail.storage.transaction import Notifications, Operation, Result, Tx

MAPPED_BYTES = 2**31
FULLER_SQLITE = "Use a Python whose SQLite has FTS5 and JSON, such as that of python.org."


class SqliteFile:
    locks_until_death = True

    def __init__(self, path: Path, parent: WorkerSockets | None = None) -> None:
        """A worker process is given `parent`, through which it writes."""
        self.path = path
        self._parent = parent
        self.write_server: WriteServer
        """It exists while this process is connected, unless it is a worker."""
        self.files = BlobStore.beside(path)
        self._in_use: dict[str, os.stat_result] = {}
        """The files that this process has open or locked, each with its `stat` from that moment."""
        self._lost = ""

    def __str__(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        return self.path.exists()

    @asynccontextmanager
    async def connected(self, listener: Callable[[Notifications], None]) -> AsyncIterator[Connections]:
        async def quick_read(operation: Operation[Result]) -> Result:
            """Reads on the event loop, since on a busy service a trip to a thread takes several times as long."""
            return read(quick_reader, operation)

        if not self.path.parent.is_dir():
            raise StorageError(f"Cannot open the database {self}: its folder does not exist. Create the folder.")
        async with AsyncExitStack() as stack:
            writing = writing_through_parent(self._parent, listener) if self._parent else self._writing(listener)
            writer: Writer = await stack.enter_async_context(writing)
            reader = await Connection.open(self.path, writer=False)
            stack.push_async_callback(reader.close)
            quick_reader = stack.enter_context(closing(connect(self.path, writer=False)))
            # Each commit empties a reader's cache. Mapped, a large file's pages are read again without a system call.
            quick_reader.execute(f"PRAGMA mmap_size = {MAPPED_BYTES}")
            stack.enter_context(self._using(f"{self.path.resolve()}{ending}" for ending in ("", "-wal", "-shm")))
            yield Connections(writer, reader, quick_read)

    @asynccontextmanager
    async def _writing(self, listener: Callable[[Notifications], None]) -> AsyncIterator[Connection]:
        writer = await Connection.open(self.path, writer=True)
        self.write_server = WriteServer(writer, listener)
        writer.require_files, writer.announce = self._require_files, self.write_server.announce
        try:
            yield writer
        finally:
            await writer.close()

    def read(self, operation: Operation[Result]) -> Result:
        with self._opened() as connection:
            return read(connection, operation)

    def probe(self, tx: Tx) -> None:
        tx.execute(f"PRAGMA user_version = {tx.value('PRAGMA user_version')}")

    def require_usable(self) -> None:
        real = self.path.resolve()
        if not os.access(real.parent, os.W_OK | os.X_OK) or not real.parent.is_dir():
            raise StorageError(f"Cannot write {self}. Create its folder, and run as the user who owns it.")
        if real.is_dir():
            raise StorageError(
                f"{self} is a folder. Set `database` to a file in it, such as {self.path / 'handrail.db'}."
            )
        # One start as another user, as with sudo, leaves files that the usual one cannot write.
        for path in (real, Path(f"{real}-wal"), Path(f"{real}-shm"), *real.parent.glob(f"{escape(real.name)}.*.lock")):
            if path.exists() and not os.access(path, os.R_OK | os.W_OK):
                raise StorageError(f"Cannot write {path}. Run as the user who owns it, or change its owner.")
        try:
            with closing(connect(Path(":memory:"), writer=False)) as trial:
                trial.execute("PRAGMA query_only = OFF")
                migrations.migrate(trial)
        except (sqlite3.Error, StorageError) as error:
            raise StorageError(f"This Python's SQLite cannot make the tables: {error}. {FULLER_SQLITE}") from None

    def examine(self) -> int:
        with self._opened() as connection:
            if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise StorageError(f"it is damaged ({' '.join(verdict.split())}). Restore a backup")
            return len(migrations.pending(connection))

    def snapshot(self, target: Path) -> None:
        with self._opened() as connection, closing(sqlite3.connect(target)) as written:
            connection.backup(written)

    @asynccontextmanager
    async def hold(
        self, purpose: str, *, refusal: str, shared: bool = False, retake: bool = True
    ) -> AsyncIterator[asyncio.Event]:
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(locks.hold(path := self._lock_file(purpose), refusal, shared))
            except OSError as error:
                raise StorageError(f"Cannot lock the database {self}: {error}. Its folder must be writable.") from error
            stack.enter_context(self._using([path]))
            yield asyncio.Event()

    def is_held(self, purpose: str) -> bool:
        return locks.is_held(self._lock_file(purpose))

    @contextmanager
    def _using(self, paths: Iterable[str]) -> Iterator[None]:
        found = {path: os.stat(path) for path in paths if os.path.exists(path)}
        self._in_use = self._in_use | found
        try:
            yield
        finally:
            self._in_use = {path: was for path, was in self._in_use.items() if path not in found}

    def _require_files(self) -> None:
        """Raises if a file was deleted or replaced. SQLite would write on, and a payment's record would be lost."""
        for path, was in self._in_use.items():
            try:
                is_in_place = os.path.samestat(was, os.stat(path))
            except FileNotFoundError:
                is_in_place = False
            self._lost = self._lost or ("" if is_in_place else path)
        if self._lost:
            raise StorageError(
                f"{self._lost} was deleted or replaced while it was in use, so nothing more is stored or sent. "
                "Stop this process, put the right database in place, and start it again."
            )

    def _lock_file(self, purpose: str) -> str:
        return f"{self.path.resolve()}.{purpose}.lock"

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise StorageError(f"There is no database {self}. Pass --config, or set HANDRAIL_DATABASE.")
        try:
            with closing(connect(self.path, writer=False)) as connection:
                migrations.pending(connection)
                yield connection
        except (sqlite3.Error, StorageError) as error:
            raise StorageError(f"Cannot read the database {self}: {str(error).rstrip('.')}.") from error
