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
        """All of its queries see the same moment."""


class Writer(Protocol):
    async def write(self, operations: Sequence[Operation[Any]]) -> Committed:
        """Commit them together, as if nobody else were writing. One that raises leaves no trace."""

    def give_up(self) -> None:
        """The store is closing, so nothing more is to wait for a server that is away."""


class Connections(NamedTuple):
    writer: Writer
    reader: Reader
    quick_read: Callable[[Operation[Any]], Awaitable[Any]]


class Database(Protocol):
    """Its `str` names it, without any password. The methods that are not async block."""

    files: BlobStore
    locks_until_death: bool
    """Otherwise a lock also lapses when its process is frozen or cut off."""

    def exists(self) -> bool: ...

    def connected(self, hear: Callable[[Notifications], None]) -> AbstractAsyncContextManager[Connections]:
        """Creates or migrates it if need be. `hear` may be given the notifications of other processes' commits."""

    def read(self, operation: Operation[Result]) -> Result:
        """On a connection of its own, for what is too long to hold up the store's. Nothing is created or migrated."""

    def probe(self, tx: Tx) -> None:
        """A write that changes no record, and whose commit still has to reach the disk."""

    def examine(self) -> int:
        """Raises if it is damaged. Returns how many migrations it lacks."""

    def snapshot(self, target: Path) -> None:
        """Its records at one moment, as a SQLite file."""

    def hold(
        self, purpose: str, *, refusal: str, shared: bool = False, retake: bool = True
    ) -> AbstractAsyncContextManager[asyncio.Event]:
        """A lock that dies with this process, or else `InUse`.

        The event is set if it is lost, as when a server restarts: with `retake`, only if another process has it.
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
