"""A store's connections to PostgreSQL. Each has its own thread, and reconnects after it is lost."""

import asyncio
import json
import secrets
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import psycopg

from handrail.storage.errors import StorageError, Unreachable
from handrail.storage.postgres.locks import key_of
from handrail.storage.postgres.session import Failed, Session
from handrail.storage.transaction import (
    Committed,
    Mergeable,
    Notification,
    Notifications,
    Operation,
    Result,
    Tx,
    apply_together,
)

CHANNEL = "handrail"
NOTIFICATIONS_A_PAYLOAD = 50
RETRY_SECONDS = 0.5
_WRITING = key_of("writing")
_GIVES_WAY = b"SET idle_in_transaction_session_timeout = '3s'"
"""Without this timeout, a process that froze in the middle of a commit would hold up all the others."""
_LOOKS_UP = b"SET enable_hashjoin = off; SET enable_mergejoin = off; SET random_page_cost = 1"
"""A batch's plan is kept from when the table was small. It must look each row up, and not read the whole table."""


class Connection:
    def __init__(self, conninfo: str) -> None:
        self._conninfo = conninfo
        self._session: Session | None = None
        self._thread = ThreadPoolExecutor(1, "postgres")

    async def close(self) -> None:
        await self._on_its_thread(lambda: self._session.close() if self._session else None)
        self._thread.shutdown(wait=False)

    async def _on_its_thread(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    def _connect(self) -> Session:
        return Session(self._conninfo)

    def _twice_if_lost(self, work: Callable[[Session], Result]) -> Result:
        """Retries once on a new connection, since a server restart shows only when the old one is next used."""
        if self._session and not self._session.is_lost:
            with suppress(Unreachable):
                return work(self._session)
        self._session = self._connect()
        return work(self._session)


class Reader(Connection):
    """Reads that are waiting share a snapshot, which spares each of them two round trips."""

    def __init__(self, conninfo: str) -> None:
        super().__init__(conninfo)
        self._waiting: deque[tuple[Operation[Any], Future[Any]]] = deque()

    async def read(self, operation: Operation[Result]) -> Result:
        outcome: Future[Result] = Future()
        self._waiting.append((operation, outcome))
        self._thread.submit(self._read_those_waiting)
        return await asyncio.wrap_future(outcome)

    def _read_those_waiting(self) -> None:
        def read_all(tx: Tx) -> None:
            while taken:
                result = taken[0][0](tx)
                taken.popleft()[1].set_result(result)

        waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
        taken = deque(each for each in waiting if each[1].set_running_or_notify_cancel())
        while taken:
            try:
                self._twice_if_lost(lambda session: session.read(read_all))
            except Exception as error:
                for _ in range(len(taken) if isinstance(error, Unreachable) else 1):
                    taken.popleft()[1].set_exception(error)


class Writer(Connection):
    """Serialises the commits of all processes with one lock. Commits that contain only steps share the lock."""

    def __init__(self, conninfo: str) -> None:
        super().__init__(conninfo)
        self.name = secrets.token_hex(8)
        self._leaving = threading.Event()
        self._commits = 0

    async def write(self, operations: Sequence[Operation[Any]]) -> Committed:
        return await self._on_its_thread(self._write, operations)

    def give_up(self) -> None:
        self._leaving.set()

    def _connect(self) -> Session:
        (session := super()._connect()).script(_GIVES_WAY + b"; " + _LOOKS_UP)
        return session

    def _write(self, operations: Sequence[Operation[Any]]) -> Committed:
        session, (results, notifications) = self._twice_if_lost(partial(self._apply, operations))
        self._commits += 1
        note = f"INSERT INTO writers VALUES ('{self.name}', {self._commits}, now()) ON CONFLICT (name) DO UPDATE"
        try:
            session.script(f"{note} SET commits = excluded.commits, at = excluded.at; COMMIT".encode())
        except Unreachable:
            if not self._has_landed():
                raise
        except StorageError:
            session.close()
            raise
        return results, notifications

    def _apply(self, operations: Sequence[Operation[Any]], session: Session) -> tuple[Session, Committed]:
        mode = "_shared" if all(isinstance(operation, Mergeable) for operation in operations) else ""
        begin = partial(session.script, f"BEGIN; SELECT pg_advisory_xact_lock{mode}({_WRITING})".encode())
        try:
            results, notifications = apply_together(session, operations, begin, Failed, Unreachable)
            for_others = [(kind.name, subject) for kind, subject in notifications if kind is not Notification.MOVED]
            for start in range(0, len(for_others), NOTIFICATIONS_A_PAYLOAD):
                payload = json.dumps([self.name, for_others[start : start + NOTIFICATIONS_A_PAYLOAD]])
                session.execute("SELECT pg_notify(?, ?)", [CHANNEL, payload])
        except Exception:
            session.close()
            raise
        return session, (results, notifications)

    def _has_landed(self) -> bool:
        """Asks whether a commit whose answer was lost took effect, and waits until the server can say."""
        last = f"SELECT pg_advisory_xact_lock({_WRITING}); SELECT commits FROM writers WHERE name = '{self.name}'"
        while True:
            with suppress(StorageError):
                return self._twice_if_lost(lambda session: session.script(last.encode())).rows == [(self._commits,)]
            if self._leaving.wait(RETRY_SECONDS):
                return False  # the next start finds out, as after a crash


async def listen(conninfo: str, own_name: str, listener: Callable[[Notifications], None]) -> None:
    """Passes on the notifications of other processes. Polling makes up for any missed while the server is away."""
    while True:
        with suppress(psycopg.Error, ValueError, TypeError):  # anyone may notify the channel
            async with await psycopg.AsyncConnection.connect(conninfo, autocommit=True) as connection:
                await connection.execute(f"LISTEN {CHANNEL}")
                async for notification in connection.notifies():
                    name, notifications = json.loads(notification.payload)
                    if name != own_name:
                        known = Notification.__members__  # a newer Handrail may send other kinds
                        listener([(known[kind], subject) for kind, subject in notifications if kind in known])
        await asyncio.sleep(RETRY_SECONDS)
