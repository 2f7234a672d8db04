"""Tells the callers of `Runtime.wait` when their runs have settled. One loop reads for them all."""

import asyncio
from collections.abc import Sequence
from contextvars import Context
from functools import partial
from itertools import islice

from handrail.runtime.base.clock import Alarm, Clock
from handrail.runtime.errors import UnknownRun
from handrail.runtime.ids import run_name
from handrail.runtime.status import Status, statuses_of
from handrail.runtime.values.files import files_from
from handrail.storage.store import Store
from handrail.storage.tables import runs
from handrail.storage.transaction import Notification, Tx

POLL_SECONDS = 1.5
"""Every run is read this often, since a change by another process may send no notification here."""
READ_A_TURN = 8
"""Only this many are read in one turn of the event loop, so that a burst cannot delay a chat's reply."""

Waiter = asyncio.Future[Status]


class Waiters:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._alarm = Alarm(clock)
        self._by_run: dict[int, list[Waiter]] = {}
        self._to_read: dict[Waiter, int] = {}
        self._reading: asyncio.Task[None] | None = None

    async def until_settled(self, run_id: int) -> Status:
        waiter: Waiter = asyncio.get_running_loop().create_future()
        (of_run := self._by_run.setdefault(run_id, [])).append(waiter)
        self._to_read[waiter] = run_id
        self._alarm.ring()
        if self._reading is None or self._reading.done():
            # It outlasts this caller, who may be a task's code, so it gets a context of its own.
            self._reading = Context().run(asyncio.create_task, self._read_while_any_wait())
        try:
            return await waiter
        finally:
            self._to_read.pop(waiter, None)
            of_run.remove(waiter)
            if not of_run:
                del self._by_run[run_id]
            if not self._by_run:
                self._alarm.ring()

    def _note_change(self, run_id: int | str) -> None:
        if of_run := self._by_run.get(int(run_id)):
            self._to_read.update(dict.fromkeys(of_run, int(run_id)))
            self._alarm.ring()

    async def _read_while_any_wait(self) -> None:
        loop = asyncio.get_running_loop()
        poll_at = loop.time() + POLL_SECONDS
        with self._store.listening(Notification.STATE, self._note_change):
            while self._by_run:
                if loop.time() >= poll_at:
                    poll_at = loop.time() + POLL_SECONDS
                    for run_id in self._by_run:
                        self._note_change(run_id)
                if waiters := list(islice(self._to_read, READ_A_TURN)):
                    await self._answer(waiters, [self._to_read.pop(waiter) for waiter in waiters])
                    await asyncio.sleep(0)
                else:
                    await self._alarm.wait(poll=poll_at - loop.time())

    async def _answer(self, waiters: Sequence[Waiter], run_ids: Sequence[int]) -> None:
        try:
            statuses = await self._store.quick_read(partial(self._read_settled, run_ids))
        except Exception as error:
            if len(waiters) > 1:  # it may concern only one of them
                for waiter, run_id in zip(waiters, run_ids, strict=True):
                    await self._answer([waiter], [run_id])
            elif not waiters[0].done():
                waiters[0].set_exception(error)
        else:
            for waiter, status in zip(waiters, statuses, strict=True):
                if status and not waiter.done():
                    waiter.set_result(status)

    def _read_settled(self, run_ids: Sequence[int], tx: Tx) -> list[Status | None]:
        now = self._clock.now()
        is_settled = runs.settled_among(tx, run_ids, now)
        if missing := set(run_ids).difference(is_settled):
            raise UnknownRun(run_name(missing.pop()))
        settled = runs.with_ids(tx, [run_id for run_id in run_ids if is_settled[run_id]])
        with files_from(self._store.files):
            statuses = iter(statuses_of(tx, settled, now))
        return [next(statuses) if is_settled[run_id] else None for run_id in run_ids]
