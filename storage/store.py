"""The one way in to the database: reads on connections of their own, and writes committed in groups."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import Context
from math import inf
from os import PathLike
from typing import Any, Self

from handrail.storage.database import Connections, Database, database_at
from handrail.storage.errors import StorageError
from handrail.storage.search_indexer import SearchIndexer
from handrail.storage.tables import search_index
from handrail.storage.transaction import Mergeable, Notification, Notifications, Operation, Result

log = logging.getLogger(__name__)

GATHER_SECONDS = 0.01
"""Steps of different runs share a commit this often, so that a busy service is not forever committing."""
CROWDED = 8
SWEPT_EARLY = 0.02
"""While commits are crowded, a sweep takes only the deferred writes that are due within this many seconds."""
WOKEN_A_TURN = 32
"""A large commit wakes its writers over several turns of the event loop, so that other work can run in between."""
PROBE_EVERY = 2.0
FAILURE_COUNTS_FOR = 10.0
"""How long a failed write is reported for, since a nearly full disk may accept a probe and refuse a real write."""

Deferred = Callable[[], Operation[Any] | None]
"""Builds a deferred write as its commit begins. It returns None if there is no longer anything to write."""


class Store:
    def __init__(self, database: Database, connections: Connections) -> None:
        self.database = database
        self.files = database.files
        self._writer, self._reader, self._quick_read = connections
        self._loop = asyncio.get_running_loop()
        self._pending: dict[asyncio.Future[Any], Operation[Any]] = {}
        self._deferred: dict[Deferred, float] = {}
        """When each is due, on the event loop's clock."""
        self._sweep: asyncio.TimerHandle | None = None
        self._sweep_is_due = False
        self._to_wake: deque[tuple[asyncio.Future[Any], Any]] = deque()
        self._commit_is_due = False
        self._last_commit_at = 0.0
        self.is_crowded = False
        """Whether many writes shared the last commit."""
        self._last_writers: set[Hashable] = set()
        self._deadline: asyncio.TimerHandle | None = None
        self._committing: asyncio.Task[None] | None = None
        self._listeners: dict[Notification, list[Callable[[str], None]]] = {}
        self._closed = False
        self._probed_at = -inf
        self._last_failure = (-inf, "")
        self._indexer = SearchIndexer(self.write)

    @classmethod
    @asynccontextmanager
    async def open(cls, where: Database | str | PathLike[str]) -> AsyncIterator[Self]:
        """Creates the database if need be, and brings it up to date."""
        database = database_at(where) if isinstance(where, str | PathLike) else where
        async with database.connected(lambda notifications: store._notify(notifications)) as connections:
            store = cls(database, connections)
            try:
                if await store.quick_read(search_index.is_behind):
                    await store._indexer.index_backlog()
                yield store
            finally:
                await store._finish_writing()

    @property
    def is_about_to_settle(self) -> bool:
        """Whether one quick commit would bring the records up to date. Under load they are always a commit behind."""
        return bool(self._pending or self._deferred or self._committing) and not self.is_crowded

    async def read(self, operation: Operation[Result]) -> Result:
        return await self._reader.read(operation)

    async def quick_read(self, operation: Operation[Result]) -> Result:
        """Makes a read that someone is waiting for. It may run on the event loop, so it must be small and indexed."""
        result: Result = await self._quick_read(operation)
        return result

    def write(self, operation: Operation[Result]) -> asyncio.Future[Result]:
        """Resolves once the write is durable. Writes apply in the order given, even if nobody awaits them."""
        if self._closed:
            raise StorageError("The database is closed. Use the runtime inside its `async with` block.")
        future: asyncio.Future[Result] = self._loop.create_future()
        self._pending[future] = operation
        # Once every writer of the last commit has written again, all are waiting, and gathering would only slow them.
        if is_mergeable := isinstance(operation, Mergeable):
            self._last_writers.discard(operation.writer)
        if not (is_mergeable and self._last_writers):
            self._start_committing()
        elif not (self._deadline or self._commit_is_due):
            self._deadline = self._loop.call_at(self._last_commit_at + GATHER_SECONDS, self._end_gathering)
        return future

    async def problem(self) -> str | None:
        """Returns why writes are failing, if they are. It tries a write, so that an idle service finds out too."""
        if self._loop.time() - self._probed_at >= PROBE_EVERY:
            with suppress(StorageError):  # it has been noted
                await self.write(self.database.probe)
            self._probed_at = self._loop.time()
        return self.recent_failure()

    def recent_failure(self) -> str | None:
        failed_at, error = self._last_failure
        return f"Writes are failing: {error}" if self._loop.time() - failed_at < FAILURE_COUNTS_FOR else None

    def defer(self, make: Deferred, *, within: float) -> None:
        """Writes what `make` builds within that many seconds, or sooner with another commit of a quiet store.

        Use it for what is not worth a commit of its own, and may be lost in a crash. Such writes share a sweep.
        """
        moment = self._loop.time() + within
        if moment < self._deferred.get(make, inf):
            self._deferred[make] = moment
            if self._sweep is None or self._sweep.when() > moment:
                self._sweep_at(moment)

    def stop_waiting(self) -> None:
        """At a shutdown, fails any write that is waiting for an unreachable server to say whether it committed."""
        self._writer.give_up()

    @contextmanager
    def listening(self, notification: Notification, listener: Callable[[str], None]) -> Iterator[None]:
        """Calls `listener(subject)` after each commit that gives the notification."""
        listeners = self._listeners.setdefault(notification, [])
        listeners.append(listener)
        try:
            yield
        finally:
            listeners.remove(listener)

    def _start_sweeping(self) -> None:
        self._sweep_is_due = True
        self._end_gathering()

    def _end_gathering(self) -> None:
        """Lets the writers that are still being woken write first. The commit's thread could not run before them."""
        if self._to_wake and not self._closed:
            self._loop.call_soon(self._end_gathering)
        else:
            self._start_committing()

    def _sweep_at(self, moment: float) -> None:
        if self._sweep:
            self._sweep.cancel()
        self._sweep = None if moment == inf else self._loop.call_at(moment, self._start_sweeping)

    def _take_deferred(self) -> list[Operation[Any]]:
        until = self._loop.time() + SWEPT_EARLY if self.is_crowded and not self._closed else inf
        makers = [make for make, moment in self._deferred.items() if moment <= until]
        for make in makers:
            del self._deferred[make]
        self._sweep_is_due = False
        self._sweep_at(min(self._deferred.values(), default=inf))
        return [operation for make in makers if (operation := make())]

    def _start_committing(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline, self._commit_is_due = None, True
        if self._committing is None:
            # It gets a fresh context, or every task that a listener starts would inherit that of one run.
            self._committing = asyncio.create_task(self._commit_all(), context=Context())

    async def _commit_all(self) -> None:
        try:
            while self._commit_is_due:
                await self._commit()
        finally:
            self._committing = None

    async def _commit(self) -> None:
        awaited, self._pending, self._commit_is_due = self._pending, {}, False
        operations = list(awaited.values())
        writers = [write.writer for write in operations if isinstance(write, Mergeable)]
        others = len(operations) - len(writers)
        try:
            if self._sweep_is_due or (others and not self.is_crowded):
                operations += self._take_deferred()
            if not operations:
                return
            self._last_commit_at, self._last_writers = self._loop.time(), set(writers)
            self.is_crowded = len(operations) >= CROWDED
            results, notifications = await self._writer.write(operations)
        except Exception as error:
            log.error("A commit failed: %s", error)
            self._last_failure = (self._loop.time(), str(error))
            results, notifications = [error] * len(operations), []
        self._notify(notifications)
        if others:
            self._indexer.note(others + len(notifications))
        is_waking = bool(self._to_wake)
        self._to_wake += zip(awaited, results, strict=False)  # nobody waits for the deferred writes, which come last
        if not is_waking:
            self._wake()

    def _notify(self, notifications: Notifications) -> None:
        for notification, subject in notifications:
            for listener in tuple(self._listeners.get(notification, ())):
                try:
                    listener(subject)
                except Exception:  # the commit's writers must still be woken
                    log.exception("A listener failed on %s", notification.name)

    def _wake(self) -> None:
        for _ in range(min(WOKEN_A_TURN, len(self._to_wake))):
            future, result = self._to_wake.popleft()
            if not future.cancelled():
                future.set_exception(result) if isinstance(result, Exception) else future.set_result(result)
        if self._to_wake:
            self._loop.call_soon(self._wake)

    async def _finish_writing(self) -> None:
        self._closed = True
        self._indexer.close()
        self.stop_waiting()
        self._start_sweeping()
        if self._committing:
            await self._committing
        while self._to_wake:
            self._wake()
