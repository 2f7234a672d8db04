"""Moves on the runs of a worker process that has ended, and says in the log why it did."""

import asyncio
import logging
from collections.abc import Mapping
from functools import partial

from handrail.bot.service.worker.process import Exit, ExitCause
from handrail.runtime.base.clock import Clock
from handrail.runtime.ids import run_name
from handrail.runtime.state.worker_faults import Diagnosis, Recovery, WorkerId, recover
from handrail.runtime.task import Task
from handrail.runtime.worker import diagnosis
from handrail.storage.errors import StorageError
from handrail.storage.records.runs import Interruption
from handrail.storage.store import Store

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
NAMED = 20


class ExitHandler:
    def __init__(self, store: Store, clock: Clock, tasks: Mapping[str, Task], closing: asyncio.Event) -> None:
        self._store = store
        self._clock = clock
        self._advice = {name: task.advice for name, task in tasks.items()}
        self._closing = closing

    async def handle(self, worker: WorkerId, ended: Exit) -> None:
        """Retries until the database takes it. If we shut down first, the next start sees a crash."""
        found = _diagnose(ended, self._closing.is_set())
        _log_exit(ended)
        while True:
            try:
                recovery = await self._store.write(partial(recover, worker, found, self._advice, self._clock.now()))
                return _log_recovery(found, recovery)
            except StorageError as error:
                log.error("The runs of a worker that has ended are waiting for the database: %s", error)
                if self._closing.is_set():
                    return None
                await asyncio.sleep(RETRY_SECONDS)


def _diagnose(ended: Exit, is_closing: bool) -> Diagnosis:
    if ended.cause is ExitCause.FROZEN and not is_closing:  # a shutdown waits too short a time to blame a run
        return diagnosis.of_a_freeze(ended.silent_for, ended.dump, ended.marks, ended.computing)
    if ended.cause is ExitCause.DIED and ended.code is not None:
        return diagnosis.of_a_death(ended.code, ended.dump, ended.marks, has_an_error=bool(ended.error))
    return Diagnosis(Interruption.REPLACED)


def _log_exit(ended: Exit) -> None:
    if ended.cause is ExitCause.DIED:
        log.error("%s", f"The worker process died: {ended.how}\n{ended.dump}".rstrip())
    elif ended.cause is ExitCause.FROZEN:
        log.error("%s", f"The worker process was frozen, and has been killed\n{ended.dump}".rstrip())
    elif ended.cause is ExitCause.KILLED:
        log.warning("%s", f"The worker process has been killed\n{ended.dump}".rstrip())


def _log_recovery(found: Diagnosis, recovery: Recovery) -> None:
    did = "froze" if found.fault is Interruption.WORKER_FROZE else "crashed"
    for run_id in recovery.culprits:
        log.error("%s %s the worker%s. Fix that, then resume it", run_name(run_id), did, _place(found, run_id))
    for run_id in sorted(found.sites.keys() - recovery.culprits)[:NAMED]:
        log.warning("%s may be what %s the worker%s", run_name(run_id), did, _place(found, run_id))
    if isolated := recovery.isolated:
        names = ", ".join(map(run_name, sorted(isolated)[:NAMED])) + ", …" * (len(isolated) > NAMED)
        log.warning("To find which run %s the worker, if any did, these go on in separate workers: %s", did, names)
    for run_id in recovery.forced:
        log.warning("%s was forced to stop, by ending its worker", run_name(run_id))


def _place(found: Diagnosis, run_id: int) -> str:
    site = found.sites.get(run_id)
    return f", in {site['file']}, line {site['line']}" if site else ""
