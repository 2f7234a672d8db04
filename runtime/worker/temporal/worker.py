"""One of several workers. It sends the database's wake-ups to Temporal, and executes the runs that Temporal assigns."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import Context
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import activity, worker
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from handrail.runtime.base.clock import Alarm, Clock
from handrail.runtime.base.supervisor import Supervisor
from handrail.runtime.roles import Roles
from handrail.runtime.state.runs import is_claimed
from handrail.runtime.state.takeovers import TakeoverPolicy
from handrail.runtime.task import Task
from handrail.runtime.worker.active_runs import POLL_SECONDS, ActiveRuns
from handrail.runtime.worker.dispatcher import Capacity, take_settings
from handrail.runtime.worker.temporal import claims
from handrail.runtime.worker.temporal.client import FAILURES, TemporalClient
from handrail.runtime.worker.temporal.workflow import ACTIVITY, Dispatch
from handrail.storage.errors import StorageError
from handrail.storage.store import Store
from handrail.storage.tables import runs
from handrail.storage.transaction import Notification, Tx

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
CHECK_SECONDS = 5.0
LEAVE_WITHIN = 10.0
LET_GO_WITHIN = 1.0


class Worker:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        tasks: Mapping[str, Task],
        roles: Roles,
        policy: TakeoverPolicy,
        capacity: Capacity,
        temporal: TemporalClient,
        name: str | None = None,
    ) -> None:
        """By `name`, a supervisor finds the runs that this process has claimed."""
        self._name = name
        self._store = store
        self._clock = clock
        self._policy = policy
        self._capacity = capacity
        self._temporal = temporal
        self._beat = temporal.heartbeat_seconds / 4
        self._active_runs = ActiveRuns(store, clock, tasks, roles)
        self._attending: dict[int, asyncio.Task[bool]] = {}
        self._client: Client | None = None
        self._polling: worker.Worker | None = None
        self._problem: str | None = None
        self._alarm = Alarm(clock)
        self._supervisor = Supervisor("The dispatcher")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Works until the block ends, then hands its runs on, charging no attempt. Call it in `one_of_the_workers`."""
        await self._store.write(partial(take_settings, self._policy, self._capacity, self._clock.now()))
        with self._store.listening(Notification.WAKE, lambda _: self._alarm.ring()), self._active_runs.listening():
            loops = [
                self._supervisor.start(partial(_for_ever, turn)) for turn in (self._serve, self._relay, self._check)
            ]
            try:
                yield
            finally:
                self._active_runs.close()
                leaving = [asyncio.create_task(self._polling.shutdown())] if self._polling else []
                await asyncio.gather(*self._attending.values(), return_exceptions=True)
                if leaving:
                    await asyncio.wait(leaving, timeout=LEAVE_WITHIN)
                for task in (*loops, *leaving):
                    task.cancel()
                await asyncio.wait([*loops, *leaving], timeout=RETRY_SECONDS)

    def problem(self) -> str | None:
        return self._problem or self._supervisor.problem()

    async def _serve(self) -> None:
        try:
            if not self._active_runs.is_closing:
                self._client = client = await self._temporal.connect()
                await self._poll(client)
        except FAILURES as error:
            self._note(error)
        await asyncio.sleep(RETRY_SECONDS)

    async def _poll(self, client: Client) -> None:
        self._polling = worker.Worker(
            client,
            task_queue=self._temporal.task_queue,
            workflows=[Dispatch],
            activities=[self._advance],
            max_concurrent_activities=self._capacity.runs,
            max_cached_workflows=0,  # or a workflow would first wait for the worker that had it, which may be lost
            max_heartbeat_throttle_interval=timedelta(seconds=self._beat),
            graceful_shutdown_timeout=timedelta(seconds=LEAVE_WITHIN),
            disable_eager_activity_execution=True,
        )
        self._note(None)
        watching = self._supervisor.start(partial(self._watch, client))
        try:
            await self._polling.run()
        finally:
            watching.cancel()
            self._polling = None

    async def _watch(self, client: Client) -> None:
        """Checks that Temporal answers, since the SDK retries failed polls in silence."""
        was_away = True
        while True:
            try:
                await self._temporal.check(client)
                # It may not know of the runs that a single process left, or have come back without its data.
                for run in await self._store.read(runs.under_way) if was_away or self._problem else ():
                    await self._temporal.wake(client, run.id)
                was_away = False
                self._note(None)
            except FAILURES as error:
                self._note(error)
            except StorageError as error:
                log.error("Cannot dispatch runs: %s", error)
            await asyncio.sleep(CHECK_SECONDS)

    def _note(self, error: BaseException | None) -> None:
        if bool(error) != bool(self._problem):
            log.error(self._temporal.complaint(error)) if error else log.info("Temporal answers again")
        self._problem = self._temporal.complaint(error) if error else None

    async def _relay(self) -> None:
        wake_at = await self._store.read(partial(claims.next_wake, self._capacity.for_guests, self._clock.now()))
        if wake_at is None or wake_at > self._clock.now():
            await self._alarm.wait(until=wake_at, poll=POLL_SECONDS)
        elif not await self._send_due():
            await asyncio.sleep(RETRY_SECONDS)

    async def _send_due(self) -> bool:
        """Sends the due runs to Temporal, and returns whether it took them all."""
        take = partial(claims.take_due, self._policy, self._capacity.for_guests, self._clock.now())
        due = [run.id for run in await self._store.write(take)]
        sent = await asyncio.gather(*map(self._send, due))
        if unsent := [run_id for run_id, is_sent in zip(due, sent, strict=True) if not is_sent]:
            await self._store.write(partial(claims.put_back, unsent, self._clock.now()))
        return not unsent

    async def _send(self, run_id: int) -> bool:
        try:
            if self._client:
                await self._temporal.wake(self._client, run_id)
        except FAILURES as error:
            self._note(error)
            return False
        return self._client is not None

    async def _check(self) -> None:
        await asyncio.sleep(min(self._beat, RETRY_SECONDS))
        await self._active_runs.check_claims()

    @activity.defn(name=ACTIVITY)
    async def _advance(self, run_id: int) -> None:
        """Executes a run as an activity. If Temporal cancels it, the run goes on here until another worker has it."""
        attempt = activity.info()
        scheduled_at = attempt.current_attempt_scheduled_time.timestamp()
        if earlier := self._attending.get(run_id):  # Temporal took it for lost, and it is not
            await self._beating_until(earlier)
        elif attempt.attempt > 1:
            await self._beating_until(asyncio.create_task(self._ask_for(run_id, scheduled_at)))
        self._attending[run_id] = task = asyncio.create_task(self._attend(run_id, scheduled_at), context=Context())
        task.add_done_callback(lambda _: self._attending.get(run_id) is task and self._attending.pop(run_id))
        await self._beating_until(task)
        if not task.result():
            raise ApplicationError("it is left to another attempt", category=ApplicationErrorCategory.BENIGN)

    async def _beating_until(self, task: asyncio.Task[Any]) -> None:
        while not (await asyncio.wait([task], timeout=self._beat))[0]:
            activity.heartbeat()

    async def _ask_for(self, run_id: int, scheduled_at: float) -> None:
        with suppress(StorageError, TimeoutError):
            await self._store.write(partial(claims.ask_for, run_id, scheduled_at))
            async with asyncio.timeout(LET_GO_WITHIN):
                while (run := await self._store.read(partial(runs.find, run_id=run_id))) and is_claimed(run):
                    await asyncio.sleep(LET_GO_WITHIN / 10)

    async def _attend(self, run_id: int, scheduled_at: float) -> bool:
        """Returns whether the run came to rest. It stays here while one of its threads lives, which only we can see."""
        leftovers, may_claim = self._active_runs.in_flight_of(run_id), True
        while not self._active_runs.is_closing:
            try:
                share, now = self._capacity.for_guests, self._clock.now()
                claim = partial(claims.claim, run_id, scheduled_at, share, now, worker=self._name)
                if may_claim and (run := await self._store.write(claim)):
                    await self._active_runs.begin(run)
                may_claim = await self._store.read(partial(self._needs_attending, run_id, scheduled_at))
                if not (may_claim or leftovers.going()):
                    return True
            except claims.Superseded:
                return False
            except StorageError as error:
                log.error("R%d is waiting for the database: %s", run_id, error)
                await asyncio.sleep(RETRY_SECONDS)
            if not may_claim:
                await asyncio.sleep(POLL_SECONDS)
        return False

    def _needs_attending(self, run_id: int, scheduled_at: float, tx: Tx) -> bool:
        run = runs.find(tx, run_id)
        # One that is still claimed was given up halfway, as by a shutdown, and only a later attempt may take it.
        if runs.attempt_at(tx, run_id) > scheduled_at or (run and is_claimed(run)):
            raise claims.Superseded
        return bool(run and claims.is_claimable(tx, run, self._capacity.for_guests, self._clock.now()))


async def _for_ever(turn: Callable[[], Awaitable[None]]) -> None:
    while True:
        await turn()
