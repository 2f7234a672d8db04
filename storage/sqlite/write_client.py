"""A worker process's writer, which sends its statements to the parent. `write_server.py` says why."""

import asyncio
import pickle
import socket
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

from handrail.storage.errors import StorageError
from handrail.storage.frames import FrameSocket, frames
from handrail.storage.sqlite import write_server as server
from handrail.storage.sqlite.connection import are_steps, as_storage_error
from handrail.storage.transaction import Committed, Notifications, Operation, RemoteSqlite, apply_together

_SENT_AS_IS = {str, int, float, bytes, bool, type(None)}


class _RolledBack(Exception):
    """The parent has let another writer go first."""


class _Failed(Exception):
    """Its argument is the error that has ended the transaction."""


class _Cursor(NamedTuple):
    rows: list[Any]
    rowcount: int

    def fetchall(self) -> list[Any]:
        return self.rows


class WriteClient(RemoteSqlite):
    def __init__(self, parent: socket.socket, thread: ThreadPoolExecutor) -> None:
        self.total_changes = 0
        self._parent = FrameSocket(parent)
        self._thread = thread
        self._next_request = server.BEGIN

    async def write(self, operations: Sequence[Operation[Any]]) -> Committed:
        with as_storage_error():
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._write, operations)

    def give_up(self) -> None:
        """Does nothing, because the parent never waits long."""

    def execute(self, sql: str, parameters: Sequence[Any]) -> _Cursor:
        return next(self.execute_all([(sql, parameters)]))

    def execute_all(self, statements: Sequence[tuple[str, Sequence[Any]]]) -> Iterator[_Cursor]:
        if not statements:
            return iter(())
        plain = [
            (str(sql), [value if type(value) in _SENT_AS_IS else _as_built_in(value) for value in parameters])
            for sql, parameters in statements
        ]
        request, self._next_request = self._next_request, server.EXECUTE
        kind, outcome, changes = self._ask(request, plain)
        self.total_changes += changes
        if kind == server.REFUSED:
            raise pickle.loads(outcome)
        return starmap(_Cursor, outcome)

    def rollback(self) -> None:
        with suppress(_RolledBack):
            self._ask(server.ROLLBACK)

    def _write(self, operations: Sequence[Operation[Any]]) -> Committed:
        begin = partial(setattr, self, "_next_request", server.BEGIN)
        while True:
            try:
                if are_steps(operations):
                    committed: Committed = pickle.loads(self._ask(server.APPLY, pickle.dumps(operations))[1])
                    return committed
                results, notifications = apply_together(self, operations, begin, _RolledBack, _Failed)
                if self._next_request == server.BEGIN:  # there was no statement to carry it
                    self.execute("SELECT 1", ())
                self._ask(server.COMMIT, server.by_name(notifications))
                return results, notifications
            except _RolledBack:
                continue
            except _Failed as failure:
                raise failure.args[0] from None

    def _ask(self, *request: Any) -> Any:
        try:
            self._parent.send(request)
            reply = self._parent.receive()
        except OSError:
            raise _Failed(StorageError("The service that this worker belongs to has ended.")) from None
        if reply[0] == server.ROLLED_BACK:
            raise _RolledBack
        if reply[0] == server.FAILED:
            raise _Failed(pickle.loads(reply[1]))
        return reply


def _as_built_in(value: Any) -> Any:
    """Converts a subclass, such as an enum, as SQLite would."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise sqlite3.ProgrammingError(f"A value of type {type(value).__name__} cannot be stored")


@asynccontextmanager
async def writing_through_parent(
    sockets: server.WorkerSockets, listener: Callable[[Notifications], None]
) -> AsyncIterator[WriteClient]:
    async def listen(reader: asyncio.StreamReader) -> None:
        async for named in frames(reader):
            listener(server.from_names(named))

    async with AsyncExitStack() as stack:
        statements, notifications = (stack.enter_context(socket.socket(fileno=each)) for each in sockets)
        reader, unused = await asyncio.open_connection(sock=notifications)
        stack.callback(unused.transport.abort)
        stack.callback(asyncio.create_task(listen(reader)).cancel)
        yield WriteClient(statements, stack.enter_context(ThreadPoolExecutor(1, "writer")))
