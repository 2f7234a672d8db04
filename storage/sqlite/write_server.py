"""Executes the statements of worker processes on this process's writing connection.

The problem. SQLite has one write lock, and only its holder can give it back. A worker's task code may stop every thread
of its process at any moment, with C code that keeps the interpreter's lock. If that worker were in a transaction of its
own, nothing could be stored, and so nobody answered, until it was killed.

The design. A worker has no writing connection. It sends each statement here, so the lock is always ours. When its
transaction is keeping another writer waiting, we roll it back, and the worker runs it again, which every write allows.
The time that it is given doubles with each rollback, so a transaction that is merely long gets through. A worker that
has outlived this process can store nothing. A commit of steps alone, which is by far the most common, is plain data.
It is sent whole, so that the lock is never held while we wait for the worker.

`write_client.py` is the other side.
"""

import asyncio
import pickle
import socket
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import starmap
from typing import Any, NamedTuple

from handrail.storage.frames import FrameSocket, frame, socket_pair
from handrail.storage.sqlite.connection import Connection
from handrail.storage.transaction import Notification, Notifications, Operation

PATIENCE = 0.006
"""For how long a worker's transaction may at first keep another writer waiting."""
EASING = 0.75
"""Each commit takes back some of the extra time. On a slow machine, all at once would have every other one wasted."""
LONGEST_SILENCE = 2.0
"""It is rolled back after this even if nobody here is waiting, because we cannot see another process wait."""
LOOK_EVERY = 0.002
PAGES_A_CHECKPOINT = 8000
"""Every writer waits during a checkpoint. Busy runs rewrite the same pages, so a later one takes little longer."""

BEGIN, EXECUTE, COMMIT, ROLLBACK, APPLY = range(5)
"""The kinds of request. `BEGIN` carries statements as well, which spares a round trip. `APPLY` is a whole commit."""
DONE, REFUSED, FAILED, ROLLED_BACK = range(4)
"""The kinds of reply. `REFUSED` is an error of one statement, and `FAILED` is one of the whole transaction."""


class WorkerSockets(NamedTuple):
    """The file descriptors that a worker inherits."""

    statements: int
    notifications: int


class WriteServer:
    def __init__(self, writer: Connection, listener: Callable[[Notifications], None]) -> None:
        """`listener` gets the notifications of the workers' commits."""
        self._writer = writer
        self._listener = listener
        self._workers: set[asyncio.StreamWriter] = set()

    @asynccontextmanager
    async def serving_a_worker(self) -> AsyncIterator[WorkerSockets]:
        """Once the block has ended, nothing more of that worker's will be committed."""
        loop = asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            statements, their_statements = map(stack.enter_context, socket_pair())
            notifications, their_notifications = map(stack.enter_context, socket_pair())
            _, worker = await asyncio.open_connection(sock=notifications)
            stack.callback(worker.transport.abort)
            self._workers.add(worker)
            stack.callback(self._workers.remove, worker)

            def committed(given: Notifications) -> None:
                self._listener(given)
                self.announce(given, but=worker)

            session = _Session(self._writer, statements, lambda given: loop.call_soon_threadsafe(committed, given))
            thread = ThreadPoolExecutor(1, "worker's writes")  # the default executor may have only five
            stack.callback(thread.shutdown, wait=False)
            stack.push_async_callback(asyncio.wait, [loop.run_in_executor(thread, session.serve)])
            stack.callback(statements.shutdown, socket.SHUT_RDWR)
            yield WorkerSockets(their_statements.fileno(), their_notifications.fileno())

    def announce(self, notifications: Notifications, but: asyncio.StreamWriter | None = None) -> None:
        if self._workers and (named := by_name(notifications)):
            for worker in self._workers - {but}:
                worker.write(frame(named))


def by_name(notifications: Notifications) -> list[tuple[str, str]]:
    """A change of state is logged by the process that made it, and so is not passed on."""
    return [(kind.name, str(subject)) for kind, subject in notifications if kind is not Notification.MOVED]


def from_names(named: list[tuple[str, str]]) -> Notifications:
    return [(Notification[kind], subject) for kind, subject in named]


class _Session:
    """One worker's transactions, on a thread of their own."""

    def __init__(self, writer: Connection, worker: socket.socket, committed: Callable[[Notifications], object]) -> None:
        self._writer = writer
        self._connection = writer.unwrapped
        self._socket = worker
        self._committed = committed
        self._began_at: float | None = None
        """It is set for as long as we hold the writer's lock."""
        self._heard_at = 0.0
        self._patience = PATIENCE

    def serve(self) -> None:
        worker = FrameSocket(self._socket, self._give_way_if_due)
        self._connection.execute(f"PRAGMA wal_autocheckpoint = {PAGES_A_CHECKPOINT}")
        try:
            with suppress(OSError):  # the worker has gone
                while True:
                    request = worker.receive()
                    self._heard_at = time.monotonic()
                    worker.send(self._reply_to(*request))
        finally:
            self._end()

    def _reply_to(self, kind: int, *arguments: Any) -> tuple[Any, ...]:
        try:
            if kind == APPLY:
                return self._apply(pickle.loads(arguments[0]))
            if kind == BEGIN:
                self._begin()
            elif kind == EXECUTE:
                self._give_way_if_due()
            if self._began_at is None:
                return (ROLLED_BACK,)
            if kind not in (COMMIT, ROLLBACK):
                return self._execute(*arguments)
            if kind == COMMIT:
                self._connection.commit()
            self._end()
        except Exception as error:
            self._end()
            return FAILED, pickle.dumps(error)
        self._patience = max(self._patience * EASING, PATIENCE)
        if kind == COMMIT and arguments[0]:
            self._committed(from_names(arguments[0]))
        return (DONE,)

    def _apply(self, steps: list[Operation[Any]]) -> tuple[Any, ...]:
        _, notifications = committed = self._writer.write_on_this_thread(steps)
        if notifications:
            self._committed(notifications)
        return DONE, pickle.dumps(committed)

    def _begin(self) -> None:
        self._end()
        self._writer.require_files()
        self._writer.lock.acquire()
        self._began_at = time.monotonic()
        self._socket.settimeout(LOOK_EVERY)
        self._connection.execute("BEGIN IMMEDIATE")
        self._began_at = self._heard_at = time.monotonic()

    def _execute(self, statements: list[tuple[str, list[Any]]]) -> tuple[Any, ...]:
        before = self._connection.total_changes
        try:
            cursors = starmap(self._connection.execute, statements)
            outcomes = [(cursor.fetchall(), cursor.rowcount) for cursor in cursors]
        except Exception as error:
            if isinstance(error, sqlite3.OperationalError) or not self._connection.in_transaction:
                raise
            return REFUSED, pickle.dumps(error), self._connection.total_changes - before
        self._heard_at = time.monotonic()
        return DONE, outcomes, self._connection.total_changes - before

    def _give_way_if_due(self) -> None:
        if self._began_at is None:
            return
        now = time.monotonic()
        if now - self._heard_at > LONGEST_SILENCE:
            self._end()
        elif now - max(self._writer.lock.wanted_since, self._began_at) > self._patience:
            self._patience *= 2
            self._end()

    def _end(self) -> None:
        if self._began_at is None:
            return
        self._began_at = None
        try:
            self._connection.rollback()
        finally:
            self._writer.lock.release()
            self._socket.settimeout(None)
