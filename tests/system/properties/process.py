"""One life of the service: the real store and runtime, on an event loop that moves only when the test turns it.

`Chat` waits for runs to come to rest and has threads behind its store. A search needs to act in the middle of a call,
and needs the same steps to take the same path, or it cannot shrink a failure.
"""

import asyncio
import selectors

from handrail.runtime.runtime import Runtime
from handrail.runtime.worker.dispatcher import Dispatcher
from handrail.storage.database import Connections
from handrail.storage.sqlite import connection
from handrail.storage.sqlite.database import SqliteFile
from handrail.storage.store import Store
from handrail.testing import ManualClock

LONGEST_INNER_WAIT = 1.25
"""Beyond the pauses that the runtime times on the loop, and not on its clock."""


class Clock(ManualClock):
    def deadlines(self):
        return list(self._sleepers.values())


class Skipping(selectors.SelectSelector):
    """Where a loop would wait for its next timer, it is that time at once."""

    time = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "deadlock: nothing is ready, and no timer is set"
        self.time += timeout
        return []


class Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipping = Skipping()
        super().__init__(self._skipping)

    def time(self):
        return self._skipping.time


class InlineConnection:
    """The store's own transactions. A turn of the loop each way stands for the trip to their thread."""

    def __init__(self, process, path, *, writer):
        self._process = process
        self._conn = connection.connect(path, writer=writer)
        self._conn.execute("PRAGMA synchronous = OFF")  # only the process dies here, never the machine

    async def read(self, operation):
        return await self._trip(connection.read, self._conn, operation)

    async def write(self, operations):
        return await self._trip(connection.Connection._write, self, operations)

    async def quick_read(self, operation):
        return connection.read(self._conn, operation)

    def give_up(self): ...

    async def _trip(self, fn, *args):
        await asyncio.sleep(0)
        self._process.require_alive()
        result = fn(*args)
        await asyncio.sleep(0)
        return result


class Died(Exception):
    """The process crashed before it answered."""


class Process:
    def __init__(self, path, clock, tasks, roles, policy, complain):
        self.dead = self.closing = False
        self._complain = complain
        self._loop = Loop()
        self._loop.set_exception_handler(self._note_error)
        self._writer = InlineConnection(self, path, writer=True)
        self._reader = InlineConnection(self, path, writer=False)
        self.call(self._start(path, clock, tasks, roles, policy))

    def call(self, coroutine):
        task = self._loop.create_task(coroutine)
        task.add_done_callback(lambda _: self._loop.stop())
        while not (task.done() or self.dead):
            self._loop.run_forever()
        if not task.done() or (self.dead and task.cancelled()):
            raise Died
        return task.result()

    def turn(self, turns):
        for _ in range(turns):
            if not self.dead:
                self._loop.stop()
                self._loop.run_forever()

    def settle(self):
        """The loop's time passes only while nothing is ready, so this takes none of ours."""
        self.call(asyncio.sleep(LONGEST_INNER_WAIT))

    def peek(self, operation):
        """Reads what is durable, without turning the loop."""
        return connection.read(self._reader._conn, operation)

    def die(self):
        """As by kill -9: nothing more of it reaches the database or the shop."""
        self.dead = True
        self._loop.stop()

    def require_alive(self):
        if self.dead:
            raise asyncio.CancelledError

    def shut_down(self):
        self.closing = True
        self.call(self._serving.__aexit__(None, None, None))
        self.call(self._store._finish_writing())

    def bury(self):
        self.dead = True
        self._loop.create_task(self._serving.gen.aclose())
        self._loop.stop()
        self._loop.run_forever()
        while tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            for _ in range(3):  # the callbacks of those that end must run too
                self._loop.stop()
                self._loop.run_forever()
        self._loop.close()
        self._reader._conn.close()
        self._writer._conn.close()

    async def _start(self, path, clock, tasks, roles, policy):
        self._store = Store(SqliteFile(path), Connections(self._writer, self._reader, self._reader.quick_read))
        self.runtime = Runtime(self._store, clock, tasks, roles)
        self._serving = Dispatcher(self._store, clock, tasks, roles, policy).running()
        await self._serving.__aenter__()

    def _note_error(self, _, context):
        if not self.dead:
            self._complain(f"{context['message']}: {context.get('exception')!r}")
