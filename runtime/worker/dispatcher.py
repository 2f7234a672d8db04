"""Claims the runs whose wake-up time has come, and advances them in this process.

A run is woken by writing `wake_at` in the same transaction as the reason, so no wake-up can be lost.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Coroutine, Mapping
from contextlib import asynccontextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from handrail.runtime.base.clock import Alarm, Clock, jump_since, origin_of
from handrail.runtime.base.supervisor import Supervisor
from handrail.runtime.controls.start import NewRun
from handrail.runtime.roles import Roles
from handrail.runtime.state import resources as resource_state
from handrail.runtime.state import runs as run_state
from handrail.runtime.state import scripts as script_state
from handrail.runtime.state import takeovers as takeover_state
from handrail.runtime.state.actions import write_off
from handrail.runtime.state.runs import is_claimed, needs_a_worker
from handrail.runtime.task import CASE_TASK, Task
from handrail.runtime.worker.active_runs import POLL_SECONDS, ActiveRuns
from handrail.runtime.worker.isolation import keep_clearing
from handrail.runtime.worker.locks import RUNS_AT_ONCE
from handrail.storage.errors import StorageError
from handrail.storage.records.runs import Interruption, RunRecord, State
from handrail.storage.store import Store
from handrail.storage.tables import actions, runs
from handrail.storage.transaction import Notification, Tx

log = logging.getLogger(__name__)

CLAIMED_AT_ONCE = 200
GUESTS_CLAIMED_AT_ONCE = 8
"""So few that a commit which holds a reply to staff is not kept waiting."""
BEGUN_A_TURN = 2
"""Only this many runs begin in one turn of the event loop, so that a burst of them cannot delay a chat's reply."""
FORGOTTEN_AFTER = 86_400.0
"""At start-up, a failed run whose takeover is overdue by more than this many seconds is left alone."""


@dataclass(frozen=True, kw_only=True)
class Capacity:
    runs: int = RUNS_AT_ONCE
    """How many runs may execute at once."""
    guests: int | None = None
    """How many of them may be guests'. By default, a tenth."""
    resources: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, count in {"runs_at_once": self.runs, **self.resources}.items():
            if type(count) is not int or count < 1:
                raise ValueError(f"{name} must be a whole number, 1 or more, not {count!r}")

    @property
    def for_guests(self) -> int:
        """It leaves room for one run of staff, unless there is room for only one run in all."""
        return max(min(self.guests or self.runs // 10, self.runs - 1), 1)


class Dispatcher:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        tasks: Mapping[str, Task],
        roles: Roles,
        policy: takeover_state.TakeoverPolicy | None = None,
        capacity: Capacity | None = None,
        group_id: int | None = None,
    ) -> None:
        """With `group_id`, it claims only that group's runs, and leaves recovery to the process that supervises it."""
        self._group_id = group_id
        self._capacity = capacity or Capacity()
        self._policy = policy or takeover_state.TakeoverPolicy()
        self._store = store
        self._clock = clock
        self._alarm = Alarm(clock)
        self._active_runs = ActiveRuns(store, clock, tasks, roles)
        self._under_way: set[asyncio.Task[None]] = set()
        self._of_guests: set[asyncio.Task[None]] = set()
        self._supervisor = Supervisor("The dispatcher")
        self._origin: float | None = None
        self._context = Context()
        self._is_claiming = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Recovers what the last process left, and dispatches until the block ends. Call it inside `sole_server`."""
        self._context = copy_context()
        if self._group_id is None:
            await recover_after_restart(self._store, self._clock, self._policy, self._capacity)
        with self._store.listening(Notification.WAKE, lambda _: self._alarm.ring()), self._active_runs.listening():
            loop = self._supervisor.start(self._dispatch)
            clear = partial(keep_clearing, self._store, self._active_runs)
            clearing = self._supervisor.start(partial(clear, self._group_id)) if self._group_id else None
            try:
                yield
            finally:
                if clearing:
                    clearing.cancel()
                self._active_runs.close()
                self._alarm.ring()
                await loop
                await asyncio.gather(*self._under_way)

    def start(self, new: NewRun) -> Awaitable[RunRecord]:
        """Stores a new run. If there is room, it is stored already claimed, which spares it a commit."""
        is_busy = self._is_claiming or self._active_runs.is_closing or self._vacancies <= 0
        if is_busy or new.task.name == CASE_TASK:
            return self._store.write(new)
        new.has_a_vacancy = True
        stored = self._store.write(new)
        self._occupy_a_vacancy(self._execute_if_claimed(stored))
        return asyncio.shield(stored)  # a claimed run must be executed, even if its caller has left

    def problem(self) -> str | None:
        return self._supervisor.problem()

    @property
    def _vacancies(self) -> int:
        return self._capacity.runs - len(self._under_way)

    @property
    def _vacancies_for_guests(self) -> int:
        return min(self._capacity.for_guests - len(self._of_guests), self._vacancies)

    async def _execute_if_claimed(self, stored: asyncio.Future[RunRecord]) -> None:
        try:
            run = await stored
        except Exception:  # its caller is told
            return
        if is_claimed(run):
            await self._active_runs.begin(run)

    def _occupy_a_vacancy(self, execution: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """The task gets the dispatcher's context, since that of a caller of `start` may be another run's."""
        self._under_way.add(task := self._context.run(asyncio.create_task, execution))
        task.add_done_callback(self._forget, context=self._context)
        return task

    def _forget(self, task: asyncio.Task[None]) -> None:
        was_a_guests = task in self._of_guests
        self._under_way.remove(task)
        self._of_guests.discard(task)
        if self._vacancies == 1 or (was_a_guests and self._vacancies_for_guests == 1):
            self._alarm.ring()

    async def _dispatch(self) -> None:
        while not self._active_runs.is_closing:
            wake_at = None
            try:
                await self._allow_for_a_jump()
                read = partial(runs.next_wake, queued=self._vacancies > 0, guests_queued=self._vacancies_for_guests > 0)
                wake_at = await self._store.quick_read(partial(read, group_id=self._group_id))
                if wake_at is not None and wake_at <= self._clock.now():
                    await self._claim_due()
                    continue
            except StorageError as error:
                log.error("Cannot dispatch runs: %s", error)
                wake_at = None
            await self._alarm.wait(until=wake_at, poll=POLL_SECONDS)

    async def _allow_for_a_jump(self) -> None:
        """Wakes runs after the clock is set back, since one that was due at once would now be due in the future."""
        origin = origin_of(self._clock)
        if self._origin is None or jump_since(self._clock, self._origin):
            await self._store.write(partial(_wake_those_ahead, self._clock))
            self._origin = origin

    async def _claim_due(self) -> None:
        room = self._vacancies, self._vacancies_for_guests
        claim = partial(_claim, self._policy, self._group_id, *room, self._clock.now())
        self._is_claiming = True
        try:
            for count, run in enumerate(await self._store.write(claim), start=1):
                if count % BEGUN_A_TURN == 0:
                    await asyncio.sleep(0)
                task = self._occupy_a_vacancy(self._active_runs.begin(run))
                if run.guest_origin:
                    self._of_guests.add(task)
        finally:
            self._is_claiming = False


def take_settings(policy: takeover_state.TakeoverPolicy, capacity: Capacity, now: float, tx: Tx) -> None:
    resource_state.configure(tx, capacity.resources, now)
    if policy.after is not None:  # the setting may be new
        runs.wake_those_held_up(tx, now, failed_since=now - policy.after - FORGOTTEN_AFTER)
    runs.wake_those_held(tx, now)  # They may be due to escalate, or the first release may have held them.


def on_timer(tx: Tx, run: RunRecord, now: float, policy: takeover_state.TakeoverPolicy) -> None:
    """Handles a run that is due but does not need a worker to claim it."""
    if run.reporter:
        script_state.on_timer(tx, run, now, policy)
    elif run.state is State.RUNNING or run.stop:
        runs.set_wake(tx, run.id, None)
        tx.notify(Notification.STOP if run.stop else Notification.POKE, f"{run.id} {run.claim}")
    else:
        takeover_state.on_timer(tx, run, now, policy)


async def recover_after_restart(
    store: Store, clock: Clock, policy: takeover_state.TakeoverPolicy, capacity: Capacity
) -> None:
    """Call it inside `sole_server`, so that whatever is marked as under way was left by a process now gone."""
    await store.write(partial(_recover, policy, capacity, clock, store.database.locks_until_death))


def _recover(policy: takeover_state.TakeoverPolicy, capacity: Capacity, clock: Clock, is_dead: bool, tx: Tx) -> None:
    now = clock.now()
    for action in actions.still_alive(tx):
        write_off(tx, action, now - jump_since(clock, action.timed_by), is_dead=is_dead)
    for run in runs.under_way(tx):
        if is_claimed(run):
            run_state.requeue_after_fault(tx, run, now, Interruption.CRASH if is_dead else Interruption.LOST)
    script_state.after_downtime(tx, now)
    take_settings(policy, capacity, now, tx)


def _wake_those_ahead(clock: Clock, tx: Tx) -> None:
    now = clock.now()
    for run_id in runs.ahead_of(tx, now):
        runs.set_wake(tx, run_id, now)


def _claim(
    policy: takeover_state.TakeoverPolicy, group_id: int | None, vacancies: int, for_guests: int, now: float, tx: Tx
) -> list[RunRecord]:
    """Staff's runs go first, however long guests' have been due."""
    due = partial(runs.due, tx, now, group_id=group_id)
    claimed = _claim_among(tx, due(CLAIMED_AT_ONCE, queued=vacancies > 0), vacancies, policy, now)
    left = min(vacancies - len(claimed), for_guests)
    of_guests = due(GUESTS_CLAIMED_AT_ONCE, queued=left > 0, of_guests=True)
    return claimed + _claim_among(tx, of_guests, left, policy, now)


def _claim_among(
    tx: Tx, due: list[RunRecord], vacancies: int, policy: takeover_state.TakeoverPolicy, now: float
) -> list[RunRecord]:
    claimed: list[RunRecord] = []
    for run in due:
        if not needs_a_worker(run):
            on_timer(tx, run, now, policy)
        elif run.stop or len(claimed) < vacancies:  # a stop does not wait for a vacancy
            claimed.append(run)
        else:
            run_state.queue(tx, run, now)
    return run_state.claim_all(tx, claimed, now)
