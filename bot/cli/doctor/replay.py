"""`handrail doctor --replay`: each unfinished run against the code as it is now, on a copy of the database."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Mapping
from functools import partial
from pathlib import Path

from handrail.adapters.shared.findings import Finding
from handrail.bot.locales import DEFAULT
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.causes import cause_line
from handrail.runtime.base.clock import SystemClock
from handrail.runtime.base.in_flight import InFlight
from handrail.runtime.ids import run_name
from handrail.runtime.roles import Unrestricted
from handrail.runtime.task import Task
from handrail.runtime.worker.executor import RunExecutor
from handrail.storage.database import Database
from handrail.storage.records.runs import Cause, Reason, RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import runs

TIME_LIMIT = 60.0
PAGE_SIZE = 200

_FIXES = {
    Cause.VERSION_CHANGED: "It will block until an operator accepts the new version.",
    Cause.TASK_MISSING: "Keep the task until the run has ended, or close the run.",
}


async def check(database: Database, tasks: Mapping[str, Task]) -> AsyncIterator[Finding]:
    with tempfile.TemporaryDirectory() as folder:
        await asyncio.to_thread(database.snapshot, copy := Path(folder, "copy.db"))
        async with Store.open(copy) as store:
            store.files = database.files  # only read, since saving a file is a call
            count = faults = last = 0
            while page := await store.read(partial(runs.unfinished_after, run_id=last, limit=PAGE_SIZE)):
                last = page[-1].id
                for run in (run for run in page if not run.reporter):
                    count += 1
                    if finding := await _replay(store, tasks, run):
                        faults += 1
                        yield finding
    yield Finding("ok", f"{count - faults} of {count} unfinished runs replay as they were recorded.")


async def _replay(store: Store, tasks: Mapping[str, Task], run: RunRecord) -> Finding | None:
    name = f"{run_name(run.id)} ({run.task}, {run.state})"
    executor = RunExecutor(store, SystemClock(), tasks, Unrestricted(), run, InFlight())
    try:
        dry_run = await asyncio.wait_for(executor.dry_run(), TIME_LIMIT)
    except TimeoutError:
        return Finding("warning", f"Could not check {name} in {TIME_LIMIT:g} s. Move slow work into a step.")
    if dry_run.fault and not _is_as_before(dry_run.fault, run.reason):
        cause = cause_line(Words(DEFAULT, run.active_at, detailed=True), dry_run.fault).rstrip(".")
        text = f"{name}: {cause}. {_FIXES.get(dry_run.fault.cause, 'Correct the code, or let that run end first.')}"
        return Finding("warning" if dry_run.fault.cause is Cause.VERSION_CHANGED else "error", text)
    if dry_run.asked_again:
        reviews = ", ".join(dry_run.asked_again)
        return Finding(
            "warning", f"{name}: the content of the review {reviews} has changed, so it will be asked again."
        )
    if dry_run.unreached:
        beyond = f"Could not check {name} past the new call {next(iter(dry_run.new_calls))}."
        return Finding("warning", f"{beyond} It will block unless it still comes to its action {dry_run.unreached}.")
    return None


def _is_as_before(found: Reason, known: Reason | None) -> bool:
    """Whether this is no new fault: the replay raised a recorded failure again, or the run reached its normal end."""
    if found.cause in (Cause.REJECTED, Cause.EXPIRED, Cause.CLOSED_BY_TASK, Cause.ROLLED_BACK):
        return True
    is_the_same = known and (found.cause, found.name, found.detail.get("type")) == (
        known.cause,
        known.name,
        known.detail.get("type"),
    )
    return found.cause is Cause.ERROR and bool(is_the_same)
