"""The runs that this process has claimed, whoever dispatched them."""

import logging
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from handrail.runtime.base.clock import Alarm, Clock
from handrail.runtime.base.in_flight import InFlight
from handrail.runtime.base.loop_hooks import following_task_code
from handrail.runtime.failures import ending_for
from handrail.runtime.replay.execution import halting
from handrail.runtime.roles import Roles
from handrail.runtime.state import runs as run_state
from handrail.runtime.state.runs import Ending
from handrail.runtime.task import Task
from handrail.runtime.worker.executor import RunExecutor
from handrail.storage.errors import Fenced, StorageError
from handrail.storage.records.runs import Interruption, RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import runs
from handrail.storage.transaction import Notification, Tx

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5


class ActiveRuns:
    def __init__(self, store: Store, clock: Clock, tasks: Mapping[str, Task], roles: Roles) -> None:
        self.is_closing = False
        self._pause: Ending = run_state.requeue_after_shutdown
        self._store = store
        self._clock = clock
        self._tasks = tasks
        self._roles = roles
        self._executors: dict[tuple[int, int], RunExecutor] = {}
        self._in_flight: WeakValueDictionary[int, InFlight] = WeakValueDictionary()

    @contextmanager
    def listening(self) -> Iterator[None]:
        with (
            following_task_code(),
            self._store.listening(Notification.STOP, partial(self._forward, RunExecutor.stop)),
            self._store.listening(Notification.RELEASE, partial(self._forward, RunExecutor.interrupt)),
            self._store.listening(Notification.DRAIN, partial(self._forward, self._drain)),
            self._store.listening(Notification.POKE, partial(self._forward, RunExecutor.wake_waiters)),
        ):
            yield

    def in_flight_of(self, run_id: int) -> InFlight:
        return self._in_flight.setdefault(run_id, InFlight())

    def begin(self, run: RunRecord) -> Coroutine[Any, Any, None]:
        """Registers the run at once, so that a stop can reach it, and returns the coroutine that executes it."""
        executor = RunExecutor(self._store, self._clock, self._tasks, self._roles, run, self.in_flight_of(run.id))
        self._executors[run.id, run.claim] = executor
        if self.is_closing:
            executor.interrupt(self._pause)
        return self._see_through(executor)

    def close(self) -> None:
        """Interrupts every run for a clean shutdown."""
        self.is_closing = True
        self._store.stop_waiting()
        for executor in self._executors.values():
            executor.interrupt()

    async def check_claims(self) -> None:
        """Compares our runs with the database, in case a notification from another machine was missed."""
        ours = dict(self._executors)
        stopping = await self._store.read(partial(runs.current_claims, claims=ours)) if ours else {}
        for key, executor in ours.items():
            if key not in stopping:
                executor.interrupt()
            elif key in self._executors:
                executor.stop() if stopping[key] else executor.wake_waiters()

    def _drain(self, _: RunExecutor) -> None:
        """Pauses every run, since this process is about to be killed. One that is stopping stays here until then."""
        if not self.is_closing:
            self.is_closing = True
            self._pause = partial(run_state.requeue_uncharged, fault=Interruption.REPLACED)
            for executor in self._executors.values():
                if not executor.is_stopping:
                    executor.interrupt(self._pause)

    def _forward(self, method: Callable[[RunExecutor], object], subject: str) -> None:
        run_id, fencing_token = subject.split()
        if executor := self._executors.get((int(run_id), int(fencing_token))):
            method(executor)

    async def _see_through(self, executor: RunExecutor) -> None:
        run = executor.run
        try:
            await executor()
        except Fenced:
            log.warning("R%d was claimed by another worker", run.id)
        except StorageError as error:
            log.error("R%d was cut off: %s", run.id, error)
            await self._end_anyhow(run, partial(run_state.requeue_after_fault, fault=Interruption.STORAGE))
        except Exception as error:  # running it again would only meet the same error
            log.exception("R%d met an error in the runtime", run.id)
            await self._end_anyhow(run, halting(*ending_for(error)))
        finally:
            del self._executors[run.id, run.claim]

    async def _end_anyhow(self, run: RunRecord, ending: Ending) -> None:
        """Retries the ending until the database takes it. If we shut down first, the next start sees a crash."""
        self._executors[run.id, run.claim].interrupt()  # so that a stop which comes now begins nothing
        while not self.is_closing:
            try:
                with suppress(Fenced):
                    await self._store.write(partial(_end, run, ending, self._clock.now()))
                return
            except Exception as error:
                if not isinstance(error, StorageError):
                    log.exception("R%d cannot be brought to rest", run.id)
                await Alarm(self._clock).wait(poll=POLL_SECONDS)


def _end(claimed: RunRecord, ending: Ending, now: float, tx: Tx) -> None:
    run = run_state.still_claimed(tx, claimed)
    if run.stop:  # whatever went wrong, it must still stop
        run_state.requeue_after_fault(tx, run, now, Interruption.CRASH)
    else:
        ending(tx, run, now)
