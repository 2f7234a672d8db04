"""Where the records are kept: what a SQLite file and a PostgreSQL database both offer."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from handrail.storage.blobs import BlobStore
from handrail.storage.errors import StorageError
from handrail.storage.transaction import Committed, Notifications, Operation, Result, Tx

URL_SCHEMES = ("postgresql://", "postgres://")


class Reader(Protocol):
    async def read(self, operation: Operation[Result]) -> Result:
        """Runs the operation on one snapshot, so that all of its queries see the same moment."""


class Writer(Protocol):
    async def write(self, operations: Sequence[Operation[Any]]) -> Committed:
        """Commits the operations together, as if nobody else were writing. One that raises leaves no trace."""

    def give_up(self) -> None:
        """Stops waiting for a server that does not answer, because the store is closing."""


class Connections(NamedTuple):
    writer: Writer
    reader: Reader
    quick_read: Callable[[Operation[Any]], Awaitable[Any]]


class Database(Protocol):
    """A SQLite file or a PostgreSQL database. Its `str` has no password in it. Methods that are not async block."""

    files: BlobStore
    locks_until_death: bool
    """True if only the death of a process frees its locks. Otherwise they also lapse when it is frozen or cut off."""

    def exists(self) -> bool: ...

    def connected(self, listener: Callable[[Notifications], None]) -> AbstractAsyncContextManager[Connections]:
        """Connects, creating or migrating the tables. `listener` may get the notifications of other processes."""

    def read(self, operation: Operation[Result]) -> Result:
        """Reads on a new connection, so that a long read does not hold up the store. It never migrates."""

    def probe(self, tx: Tx) -> None:
        """Makes a write that changes no record but whose commit must reach the disk, to test that writes work."""

    def require_usable(self) -> None:
        """Raises, with the fix, if this process could not create, migrate or write the records. It changes nothing."""

    def examine(self) -> int:
        """Returns how many migrations the database lacks. Raises if it is damaged."""

    def snapshot(self, target: Path) -> None:
        """Copies the records, as they are at one moment, to a SQLite file."""

    def hold(
        self, purpose: str, *, refusal: str, shared: bool = False, retake: bool = True
    ) -> AbstractAsyncContextManager[asyncio.Event]:
        """Holds a lock that dies with this process. Raises `InUse` if another process has it.

        The event is set if the lock is lost, as in a server restart. With `retake`, it is first taken again if free.
        """

    def is_held(self, purpose: str) -> bool: ...


def database_at(address: str | PathLike[str]) -> Database:
    if not str(address).startswith(URL_SCHEMES):
        from handrail.storage.sqlite.database import SqliteFile

        return SqliteFile(Path(address))
    try:
        from handrail.storage.postgres.database import Postgres
    except ImportError as error:
        raise StorageError(f"PostgreSQL needs its driver ({error}): pip install 'psycopg[binary]>=3.3,<4'") from None
    return Postgres(str(address))
