"""One timer for all schedules, set for whichever is next."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial

from handrail.runtime.base.clock import Alarm, Clock
from handrail.runtime.base.supervisor import Supervisor
from handrail.runtime.schedules import firings
from handrail.runtime.task import Task
from handrail.storage.records.runs import Origin
from handrail.storage.store import Store
from handrail.storage.tables import schedules
from handrail.storage.transaction import Notification, Tx

LOOK_AT_THE_CLOCK = 30.0
"""The scheduler wakes at least this often, since a timer misses that the machine slept or that its clock was set."""
LOOK_AGAIN = 1.0


class Scheduler:
    def __init__(
        self, store: Store, clock: Clock, tasks: Mapping[str, Task], chat_of: Callable[[str], Origin | None]
    ) -> None:
        """`chat_of` gives the chat in which a task's scheduled runs are posted."""
        self._store = store
        self._clock = clock
        self._tasks = tasks
        self._chat_of = chat_of
        self._alarm = Alarm(clock)
        self._has_queued = False
        self._supervisor = Supervisor("The scheduler")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._store.write(partial(firings.register, self._tasks, self._clock.now()))
        if not any(task.schedule for task in self._tasks.values()):
            yield
            return
        await self.catch_up()
        loop = self._supervisor.start(self._loop)
        try:
            with self._store.listening(Notification.STATE, self._on_move):
                yield
        finally:
            loop.cancel()
            await asyncio.wait([loop])

    def problem(self) -> str | None:
        return self._supervisor.problem()

    async def catch_up(self) -> float | None:
        """Fires whatever is due, and returns the time of the next firing."""
        next_at, self._has_queued = await self._store.read(schedules.next_due)
        if self._has_queued or (next_at is not None and next_at <= self._clock.now()):
            next_at, self._has_queued = await self._store.write(partial(self._fire, self._clock.now()))
        return next_at

    async def _loop(self) -> None:
        while True:
            next_at = await self.catch_up()
            await self._alarm.wait(until=next_at, poll=LOOK_AGAIN if self._has_queued else LOOK_AT_THE_CLOCK)

    def _on_move(self, _: str) -> None:
        if self._has_queued:
            self._alarm.ring()

    def _fire(self, now: float, tx: Tx) -> tuple[float | None, bool]:
        for record in schedules.due(tx, now):
            if (task := self._tasks.get(record.task)) and task.schedule:
                firings.Firer(tx, task, record, partial(self._chat_of, task.name), now).on_timer()
            else:  # another process, with other tasks, has paused it
                schedules.set_timing(tx, record.task, "", 0)
        return schedules.next_due(tx)
