"""Claims the runs whose wake-up time has come, and advances them in this process.

A run is woken by writing `wake_at` in the same transaction as the reason, so no wake-up can be lost.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakValueDictionary

from handrail.runtime import resources, states
from handrail.runtime.activity import Activity
from handrail.runtime.advance import Advance
from handrail.runtime.clock import Alarm, Clock, jump_since
from handrail.runtime.faults import ending_for
from handrail.runtime.replay.execution import halting
from handrail.runtime.reporting import following
from handrail.runtime.roles import Roles
from handrail.runtime.serving import RUNS_AT_ONCE
from handrail.runtime.states import Ending
from handrail.runtime.stopping import takeovers
from handrail.runtime.task import Task
from handrail.runtime.threads import note_default_executor
from handrail.storage.errors import Fenced, StorageError
from handrail.storage.records import Interruption, RunRecord, State
from handrail.storage.store import Store
from handrail.storage.tables import actions, runs
from handrail.storage.transaction import Signal, Tx

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
CLAIMED_AT_ONCE = 200
BEGUN_A_TURN = 2
"""Of the event loop, so that a burst of runs holds up no question."""
FORGOTTEN_AFTER = 86_400.0
"""A run that was due to go to the operators this long before a start is not sent to them now, if it had failed."""


@dataclass(frozen=True, kw_only=True)
class Room:
    runs: int = RUNS_AT_ONCE
    """That may advance at once."""
    resources: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, count in {"runs_at_once": self.runs, **self.resources}.items():
            if type(count) is not int or count < 1:
                raise ValueError(f"{name} must be a whole number, 1 or more, not {count!r}")


class Dispatcher:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        tasks: Mapping[str, Task],
        roles: Roles,
        policy: takeovers.Policy | None = None,
        room: Room | None = None,
    ) -> None:
        self._room = room or Room()
        self._policy = policy or takeovers.Policy()
        self._store = store
        self._clock = clock
        self._tasks = tasks
        self._roles = roles
        self._alarm = Alarm(clock)
        self._advancing: dict[asyncio.Task[None], Advance] = {}
        self._by_run: dict[int, Advance] = {}
        self._activities: WeakValueDictionary[int, Activity] = WeakValueDictionary()
        self._closing = False
        self._origin: float | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Only inside `sole_server`."""
        note_default_executor()
        await self._store.write(partial(_recover, self._policy, self._room, self._clock))
        with (
            self._store.listening(Signal.WAKE, lambda _: self._alarm.ring()),
            self._store.listening(Signal.STOP, lambda run_id: self._stop(int(run_id))),
        ):
            loop = asyncio.create_task(self._dispatch())
            try:
                yield
            finally:
                self._closing = True
                self._alarm.ring()
                self._interrupt_all()
                await loop
                self._interrupt_all()  # those that it was just claiming
                await asyncio.gather(*self._advancing)

    @property
    def _vacancies(self) -> int:
        return self._room.runs - len(self._advancing)

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._advancing[task]
        if self._vacancies == 1:
            self._alarm.ring()

    def _stop(self, run_id: int) -> None:
        if advance := self._by_run.get(run_id):
            advance.stop()

    def _interrupt_all(self) -> None:
        for advance in self._advancing.values():
            advance.interrupt()

    async def _dispatch(self) -> None:
        while not self._closing:
            wake_at = None
            try:
                await self._allow_for_a_jump()
                wake_at = await self._store.read(partial(runs.next_wake, queued=self._vacancies > 0))
                if wake_at is not None and wake_at <= self._clock.now():
                    await self._claim_due()
                    continue
            except StorageError as error:
                log.error("Cannot dispatch runs: %s", error)
                wake_at = None
            await self._alarm.wait(until=wake_at, poll=POLL_SECONDS)

    async def _allow_for_a_jump(self) -> None:
        """After the clock is set back, a run that was due at once would be due in the future."""
        origin = self._clock.origin()
        if self._origin is None or jump_since(self._clock, self._origin):
            await self._store.write(partial(_wake_those_ahead, self._clock))
            self._origin = origin

    async def _claim_due(self) -> None:
        claimed, poked = await self._store.write(partial(_claim, self._policy, self._vacancies, self._clock.now()))
        for run in poked:
            if run.stop:
                self._stop(run.id)
            elif advance := self._by_run.get(run.id):
                advance.poke()
        for count, run in enumerate(claimed, start=1):
            if count % BEGUN_A_TURN == 0:
                await asyncio.sleep(0)
            activity = self._activities.setdefault(run.id, Activity())
            self._by_run[run.id] = advance = Advance(self._store, self._clock, self._tasks, self._roles, run, activity)
            task = asyncio.create_task(self._advance(advance))
            self._advancing[task] = advance
            task.add_done_callback(self._forget)

    async def _advance(self, advance: Advance) -> None:
        run = advance.run
        try:
            await advance()
        except Fenced:
            log.warning("R%d was claimed by another worker", run.id)
        except StorageError as error:
            log.error("R%d was cut off: %s", run.id, error)
            await self._end_anyhow(run, partial(states.requeue_after_fault, fault=Interruption.STORAGE))
        except Exception as error:  # running it again would only meet the same error
            log.exception("R%d met an error in the runtime", run.id)
            await self._end_anyhow(run, halting(*ending_for(error)))
        finally:
            if self._by_run.get(run.id) is advance:
                del self._by_run[run.id]

    async def _end_anyhow(self, run: RunRecord, ending: Ending) -> None:
        """Once the database takes writes again. Failing that, the next start finds the run as after a crash."""
        while not self._closing:
            try:
                with suppress(Fenced):
                    await self._store.write(partial(_end, run, ending, self._clock.now()))
                return
            except StorageError:
                await Alarm(self._clock).wait(poll=POLL_SECONDS)


def _end(claimed: RunRecord, ending: Ending, now: float, tx: Tx) -> None:
    run = states.still_claimed(tx, claimed)
    if run.stop:  # whatever went wrong, it must still stop
        states.requeue_after_fault(tx, run, now, Interruption.CRASH)
    else:
        ending(tx, run, now)


def _recover(policy: takeovers.Policy, room: Room, clock: Clock, tx: Tx) -> None:
    """We hold the lock, so whatever is still marked as under way was left by a process that has gone."""
    now = clock.now()
    for action in actions.still_alive(tx):
        # What it sent may be on its way until its timeout, and a thread may have outlived that until just now.
        by_its_clock = now - jump_since(clock, action.timed_by)
        actions.update(tx, action, alive=0, ended_at=action.ended_at and max(action.ended_at, by_its_clock))
    for run in runs.under_way(tx):
        if not run.reporter and (not run.stop or run.stop.attended):
            states.requeue_after_fault(tx, run, now, Interruption.CRASH)
    following.after_downtime(tx, now)
    resources.configure(tx, room.resources, now)
    if policy.after is not None:  # the setting may be new
        runs.wake_those_held_up(tx, now, failed_since=now - policy.after - FORGOTTEN_AFTER)


def _wake_those_ahead(clock: Clock, tx: Tx) -> None:
    now = clock.now()
    for run_id in runs.ahead_of(tx, now):
        runs.set_wake(tx, run_id, now)


def _claim(policy: takeovers.Policy, vacancies: int, now: float, tx: Tx) -> tuple[list[RunRecord], list[RunRecord]]:
    """A stop does not wait for a vacancy."""
    claimed: list[RunRecord] = []
    poked = []
    for run in runs.due(tx, now, CLAIMED_AT_ONCE, queued=vacancies > 0):
        if run.reporter:
            following.tend(tx, run, now, policy)
        elif run.state in (State.QUEUED, State.WAITING) and len(claimed) >= vacancies:
            states.queue(tx, run, now)
        elif run.state in (State.QUEUED, State.WAITING) or (run.stop and not run.stop.attended):
            claimed.append(states.claim(tx, run, now))
        elif run.state is State.RUNNING or run.stop:
            runs.set_wake(tx, run.id, None)
            poked.append(run)
        else:
            takeovers.tend(tx, run, now, policy)
    return claimed, poked
