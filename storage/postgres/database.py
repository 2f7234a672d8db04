"""A PostgreSQL database, named by its URL."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, closing, contextmanager
from functools import partial
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict

from handrail.storage import export, migrations
from handrail.storage.blobs import BlobStore
from handrail.storage.database import Connections
from handrail.storage.errors import StorageError, Unreachable
from handrail.storage.postgres import locks, requirements, schema
from handrail.storage.postgres.blobs import SharedBlobStore
from handrail.storage.postgres.connections import Reader, Writer, listen
from handrail.storage.postgres.session import Session, with_defaults
from handrail.storage.sqlite.connection import connect
from handrail.storage.transaction import Notifications, Operation, Result, Tx


class Postgres:
    locks_until_death = False

    def __init__(self, url: str) -> None:
        try:
            self._conninfo = with_defaults(url)
            where = [str(conninfo_to_dict(url).get(part, "")) for part in ("host", "port", "dbname")]
            if "@" in "".join(where) or not re.fullmatch("[0-9,]*", where[1]):
                raise ValueError("part of the password has been read as the address")
        except (psycopg.Error, ValueError):  # libpq's message would quote the password
            raise StorageError(
                "The database's URL is not valid. Write postgresql://USER:PASSWORD@HOST:5432/NAME, "
                "with any @, / or % in the password as %40, %2F or %25."
            ) from None
        self._blobs = SharedBlobStore.in_database(self._conninfo)
        self.files: BlobStore = self._blobs

    def __str__(self) -> str:
        parts = conninfo_to_dict(self._conninfo)
        port = f":{parts['port']}" if "port" in parts else ""
        return f"postgresql://{parts.get('host', '')}{port}/{parts.get('dbname', '')}"

    def exists(self) -> bool:
        """Always true, because Handrail creates its tables but never the database itself."""
        return True

    @asynccontextmanager
    async def connected(self, listener: Callable[[Notifications], None]) -> AsyncIterator[Connections]:
        await asyncio.to_thread(self._prepare)
        async with AsyncExitStack() as stack:
            writer, reader, quick_reader = Writer(self._conninfo), Reader(self._conninfo), Reader(self._conninfo)
            for connection in (writer, reader, quick_reader):
                stack.push_async_callback(connection.close)
            listening = asyncio.create_task(listen(self._conninfo, writer.name, listener))
            stack.push_async_callback(asyncio.wait, [listening])
            stack.callback(listening.cancel)
            yield Connections(writer, reader, quick_reader.read)

    def read(self, operation: Operation[Result]) -> Result:
        with self.session() as session:
            if schema.applied(session) is None:
                raise StorageError("it has no records yet. Check `database`, or start the service")
            return session.read(operation)

    def probe(self, tx: Tx) -> None:
        """Does nothing, because every commit already updates a row in `writers`."""

    def require_usable(self) -> None:
        with self._checked_session():
            pass

    def examine(self) -> int:
        with self.session() as session:
            return len(migrations.after(schema.applied(session) or 0))

    def snapshot(self, target: Path) -> None:
        if self.examine():
            raise StorageError(
                f"{self} is not in this Handrail's format yet. Use pg_dump, or the version that wrote it."
            )
        with closing(connect(target, writer=True)) as connection, connection:
            connection.execute("BEGIN")
            self.read(partial(_copy_to, Tx(connection)))

    def hold(
        self, purpose: str, *, refusal: str, shared: bool = False, retake: bool = True
    ) -> AbstractAsyncContextManager[asyncio.Event]:
        return locks.hold(self._conninfo, purpose, refusal, shared, retake)

    def is_held(self, purpose: str) -> bool:
        with self.session() as session:
            return locks.is_held(session, purpose)

    @contextmanager
    def session(self) -> Iterator[Session]:
        with self._naming_it(), closing(Session(self._conninfo)) as session:
            yield session

    @contextmanager
    def _checked_session(self) -> Iterator[Session]:
        with self._naming_it():
            requirements.require_own_sessions(self._conninfo)
        with self.session() as session:
            requirements.require_rights(session)
            yield session

    @contextmanager
    def _naming_it(self) -> Iterator[None]:
        try:
            yield
        except (StorageError, psycopg.Error) as error:
            fix = " Check the URL, and that the server is running." * isinstance(error, Unreachable)
            raise StorageError(f"Cannot use the database {self}: {str(error).rstrip('.')}.{fix}") from None

    def _prepare(self) -> None:
        with self._checked_session() as session:
            schema.migrate(session)
        self._blobs.trim_cache()


def _copy_to(target: Tx, source: Tx) -> None:
    export.copy(source, target)
    last_run = source.value("SELECT last_value FROM runs_id_seq")  # retention may have removed the newest
    target.execute("UPDATE sqlite_sequence SET seq = ? WHERE name = 'runs'", last_run)
