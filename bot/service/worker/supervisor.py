"""Keeps the shared worker process running, and one for each group of suspects, and ends one to force a stop.

`runtime/state/worker_faults.py` says how suspects are grouped. The groups are rows, so they outlast this process.
"""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from handrail.bot.service.dispatch import capacity_of, takeover_policy
from handrail.bot.service.worker.assignment import Assignment
from handrail.bot.service.worker.process import Exit, ExitCause, WorkerProcess
from handrail.bot.service.worker.recovery import ExitHandler
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.runtime.base.clock import Alarm, Clock, SystemClock
from handrail.runtime.base.supervisor import Supervisor
from handrail.runtime.replay.execution import WIND_DOWN_SECONDS
from handrail.runtime.state import worker_faults
from handrail.runtime.state.worker_faults import WorkerId
from handrail.runtime.task import Task
from handrail.runtime.worker.dispatcher import recover_after_restart
from handrail.runtime.worker.locks import supervising
from handrail.storage.errors import StorageError
from handrail.storage.records.suspects import SHARED
from handrail.storage.store import Store
from handrail.storage.tables import suspects
from handrail.storage.transaction import Notification, Tx

log = logging.getLogger(__name__)

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 30.0
"""The pause before a restart doubles for as long as workers cannot start."""
POLL_SECONDS = 1.0
MOST_ISOLATED = 10
"""Halving 500 suspects leaves nine innocent groups beside the culprit."""
ISOLATED_AT_LEAST = 30.0
"""While another group waits for a process, one that has lasted this many seconds goes back to the shared worker."""
FORCED_AFTER = 1.0
"""A forced stop gets this long to complete by itself, which would spare the other runs."""
DRAINS_WITHIN = WIND_DOWN_SECONDS + 2
DRAIN_POLL_SECONDS = 0.05


@dataclass
class _Worker:
    id: WorkerId
    process: WorkerProcess
    began: float = field(default_factory=time.monotonic)
    ending: asyncio.Task[None] | None = None
    """It is set once the worker has been chosen to be drained and killed."""
    makes_room: bool = False


class WorkerSupervisor:
    def __init__(self, store: Store, clock: Clock, settings: Settings, tasks: Mapping[str, Task]) -> None:
        self.restarts = 0
        self._store = store
        self._clock = clock
        self._settings = settings
        self._assignment = Assignment(settings)
        self._closing = asyncio.Event()
        self._exits = ExitHandler(store, clock, tasks, self._closing)
        self._workers: dict[int, _Worker] = {}
        self._restarting: dict[int, asyncio.Task[None]] = {}
        self._alarm = Alarm(SystemClock())
        self._cannot_start: dict[int, str] = {}
        self._supervisor = Supervisor("The supervision of the workers")

    @property
    def pids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers.values() if worker.process.pid]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises `SetupError` if the first worker cannot start. A later one is tried for as long as it takes."""
        settings = self._settings
        async with supervising(self._store, is_one_of_many=bool(settings.temporal)):
            if not settings.temporal:
                await recover_after_restart(self._store, self._clock, takeover_policy(settings), capacity_of(settings))
            first = self._new_worker(SHARED)
            ended, ready = asyncio.create_task(self._run(first)), asyncio.create_task(first.process.ready.wait())
            watching: asyncio.Task[None] | None = None
            try:
                await asyncio.wait([ended, ready], return_when=asyncio.FIRST_COMPLETED)
                if not first.process.ready.is_set():
                    raise SetupError(f"The worker process cannot start: {ended.result().how}")
                self._restarting[SHARED] = asyncio.create_task(self._restart_after(ended))
                watching = self._supervisor.start(self._watch)
                yield
            finally:
                ready.cancel()
                self._closing.set()
                if watching:
                    watching.cancel()
                self._store.stop_waiting()
                for worker in self._workers.values():
                    worker.process.stop()
                await asyncio.gather(ended, *self._restarting.values())

    def is_prompt(self) -> bool:
        """Whether a run that is woken now can be expected to go on at once."""
        return self._workers[SHARED].process.is_prompt

    def problem(self) -> str | None:
        """What an isolated worker's suspects do to it is no problem of the service's."""
        failed = (why for group, why in self._cannot_start.items() if not self._workers[group].process.ready.is_set())
        return next(failed, None) or self._workers[SHARED].process.problem() or self._supervisor.problem()

    def _new_worker(self, group_id: int) -> _Worker:
        worker_id = WorkerId(group_id, secrets.token_hex(8) if self._settings.temporal else "")
        process = WorkerProcess(self._store, replace(self._assignment, worker=worker_id))
        self._workers[group_id] = worker = _Worker(worker_id, process)
        return worker

    async def _run(self, worker: _Worker) -> Exit:
        """Returns once the worker is dead and its runs have been moved on."""
        ended = await worker.process.run()
        if worker.ending:
            worker.ending.cancel()
        await self._exits.handle(worker.id, ended)
        return ended

    async def _restart_after(self, first: asyncio.Task[Exit]) -> None:
        await first
        await self._supervisor.run(partial(self._keep_running, SHARED))

    async def _keep_running(self, group_id: int) -> None:
        """Returns at a shutdown or, for a group of suspects, when it has none left."""
        pause = FIRST_PAUSE
        while True:
            worker = self._new_worker(group_id)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), pause)
            if self._closing.is_set() or not await self._is_needed(group_id):
                return
            self.restarts += group_id == SHARED
            ended = await self._run(worker)
            if worker.makes_room:
                return await self._store.write(partial(worker_faults.dissolve, group_id))
            self._cannot_start.pop(group_id, None)
            if ended.cause is ExitCause.NOT_STARTED and not (self._closing.is_set() or worker.process.is_stopping):
                self._cannot_start[group_id] = f"The worker process cannot start, so its runs are waiting: {ended.how}"
                log.error("%s", self._cannot_start[group_id])
            pause = min(max(pause * 2, 1), LONGEST_PAUSE) if group_id in self._cannot_start else FIRST_PAUSE

    async def _is_needed(self, group_id: int) -> bool:
        def has_members(tx: Tx) -> bool:
            worker_faults.clear(suspects.at_rest(tx, group_id), tx)
            return group_id in suspects.isolated_groups(tx)

        return group_id == SHARED or await self._store.write(has_members)

    async def _isolate(self, group_id: int) -> None:
        try:
            await self._supervisor.run(partial(self._keep_running, group_id))
        finally:
            for by_group in (self._workers, self._restarting, self._cannot_start):
                by_group.pop(group_id, None)
            self._alarm.ring()

    async def _watch(self) -> None:
        with self._store.listening(Notification.WORKERS, lambda _: self._alarm.ring()):
            while True:
                try:
                    await self._force_stops()
                    if not self._settings.temporal:
                        self._serve_groups(await self._store.read(suspects.isolated_groups))
                except StorageError as error:
                    log.error("The supervision of the workers is waiting for the database: %s", error)
                await self._alarm.wait(poll=POLL_SECONDS)

    def _serve_groups(self, groups: list[int]) -> None:
        isolated = [worker for group_id, worker in self._workers.items() if group_id != SHARED]
        for worker in isolated:
            if worker.id.group_id not in groups:
                worker.process.stop()
        waiting = [group_id for group_id in groups if group_id not in self._restarting]
        room = MOST_ISOLATED - len(self._restarting.keys() - {SHARED})
        for group_id in waiting[:room]:
            self._restarting[group_id] = asyncio.create_task(self._isolate(group_id))
        staying = [worker for worker in isolated if not (worker.ending or worker.process.is_stopping)]
        lacking = max(len(waiting) - room - (len(isolated) - len(staying)), 0)
        for worker in sorted(staying, key=lambda worker: worker.began)[:lacking]:
            if time.monotonic() - worker.began >= ISOLATED_AT_LEAST:
                worker.makes_room = True
                self._end(worker)

    async def _force_stops(self) -> None:
        """In a cluster every supervisor looks, and only the one whose worker has the run finds anything."""
        workers = {worker.id: worker for worker in self._workers.values() if worker.process.pid}
        find = partial(worker_faults.to_be_ended, list(workers), self._clock.now() - FORCED_AFTER)
        for worker_id in await self._store.read(find):
            self._end(workers[worker_id])

    def _end(self, worker: _Worker) -> None:
        worker.ending = worker.ending or asyncio.create_task(self._drain_and_kill(worker))

    async def _drain_and_kill(self, worker: _Worker) -> None:
        """The worker's other runs get a moment to pause, and their actions to land, unless it is frozen."""
        with suppress(StorageError, TimeoutError):
            async with asyncio.timeout(DRAINS_WITHIN):
                await self._store.write(partial(worker_faults.ask_to_drain, worker.id))
                while not worker.process.is_stalled and any(
                    not run.stop for run in await self._store.read(worker.id.claimed)
                ):
                    await asyncio.sleep(DRAIN_POLL_SECONDS)
        worker.process.kill()
