"""`handrail stop`. The service does the stopping; this asks for it, and waits for the report."""

import asyncio
import sys
from functools import partial

import typer

from handrail.adapters.messages import Card
from handrail.adapters.shared.plain_text import plain
from handrail.bot.access.people import local_person
from handrail.bot.cli.context import opened, print_json, warn
from handrail.bot.settings.schema import Settings
from handrail.bot.wording import status as status_wording
from handrail.bot.wording import stop
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import paragraphs
from handrail.runtime.base.clock import SystemClock
from handrail.runtime.controls.stop import require_forcible
from handrail.runtime.errors import RequestRefused
from handrail.runtime.ids import run_name, run_number
from handrail.runtime.runtime import Runtime
from handrail.runtime.state.worker_faults import sharing_its_worker
from handrail.runtime.status import Status, effects
from handrail.runtime.worker.locks import can_force_stops, is_served
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.store import Store
from handrail.storage.tables import events, runs
from handrail.storage.transaction import Tx

POLL_SECONDS = 0.05


async def stop_run(settings: Settings, run: str | None, as_json: bool, force: bool, confirmed: bool) -> None:
    """Waits for the report, as long as a service is there to finish the stop."""
    async with opened(settings) as database:
        store, runtime = database.store, Runtime(database.store, SystemClock(), {}, database.people)
        status = await runtime.status(run or _only_one(await store.read(runs.stoppable)))
        if force and status.state is not State.STOPPED and not (status.stopping and status.stopping.forced_by):
            if not confirmed:
                await _confirm_force(store, database.words, status)
            await runtime.stop(status.id, force=True, actor=local_person())
        elif not status.stopping and status.state is not State.STOPPED:
            await runtime.stop(status.id, actor=local_person())
        warn(database.words("stop.under_way", run=status.id))
        [status] = await _when_stopped(store, runtime, [status.id])
        words = database.words
        if as_json:
            print_json(status.model_dump(mode="json"))
        elif status.state is State.STOPPED:
            print(plain(await store.read(partial(_stop_report, words, status))))
        else:
            print(plain(status_wording.answer(words, status)))
        _require_stopped(words, store, [status])


async def stop_all(settings: Settings, confirmed: bool, as_json: bool) -> None:
    async with opened(settings) as database:
        store, runtime = database.store, Runtime(database.store, SystemClock(), {}, database.people)
        if not confirmed and (count := len(await store.read(runs.stoppable))):
            if not sys.stdin.isatty():
                raise RequestRefused(f"That would stop every unfinished run ({count}). To confirm it, add --yes.")
            typer.confirm(database.words("stop.confirm_all", count=count), abort=True, err=True)
        found = await _when_stopped(store, runtime, await runtime.stop_all(actor=local_person()))
        words = database.words
        if as_json:
            print_json([status.model_dump(mode="json") for status in found])
        else:
            print(plain(Card(body=paragraphs(*status_wording.listing(words, found)))) or words("stop.nothing"))
        _require_stopped(words, store, found)


async def _confirm_force(store: Store, words: Words, status: Status) -> None:
    run = await store.read(partial(runs.get, run_id=run_number(status.id)))
    require_forcible(run, await can_force_stops(store))
    cost = "\n".join(stop.cost_of_forcing(words, status.id, await store.read(partial(sharing_its_worker, run.id))))
    if not sys.stdin.isatty():
        raise RequestRefused(f"{cost}\nTo confirm it, add --yes.")
    typer.confirm(f"{cost}\n{words('force.confirm', run=status.id)}", abort=True, err=True)


def _only_one(found: list[RunRecord]) -> str:
    if len(found) == 1:
        return run_name(found[0].id)
    names = ", ".join(run_name(run.id) for run in found[:20])
    raise RequestRefused(
        f"Name the run to stop, or pass --all: {names}." if found else "No run is going, so none was stopped."
    )


async def _when_stopped(store: Store, runtime: Runtime, names: list[str]) -> list[Status]:
    found = []
    for name in names:
        while _is_about_to_stop(status := await runtime.status(name)) and is_served(store):
            await asyncio.sleep(POLL_SECONDS)
        found.append(status)
    return found


def _is_about_to_stop(status: Status) -> bool:
    return status.state is State.STOPPING or bool(status.stopping and status.stopping.forced_by)


def _stop_report(words: Words, status: Status, tx: Tx) -> Card:
    number = run_number(status.id)
    event = events.last_of_kind(tx, number, EventKind.STOPPED)
    return stop.report(words, event, status, effects(tx, number, stop.SHOWN_EFFECTS), has_files=False)


def _require_stopped(words: Words, store: Store, found: list[Status]) -> None:
    """A script must not take a stop that is only on record for one that is complete."""
    if unfinished := [status.id for status in found if status.stopping]:
        raise RequestRefused(
            words("stop.overdue" if is_served(store) else "stop.not_served", names=words.names(unfinished))
        )
