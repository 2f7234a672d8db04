"""Builds a service from its settings, and runs it until a signal stops it."""

import asyncio
import gc
import logging
import resource
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from handrail.adapters.adapter import Adapter
from handrail.adapters.registry import platforms
from handrail.bot.access.pairing import invitation
from handrail.bot.service.http import application, listening, require_listener
from handrail.bot.service.logs import log_state_change
from handrail.bot.service.service import Service
from handrail.bot.settings.schema import Settings
from handrail.bot.settings.warnings import warnings_about, warnings_about_tasks
from handrail.runtime.base.clock import Clock, SharedClock, SystemClock
from handrail.runtime.roles import OPERATOR
from handrail.runtime.task import Task
from handrail.storage.store import Store
from handrail.storage.transaction import Notification

log = logging.getLogger(__name__)

GC_THRESHOLD = 20_000
"""The garbage collector's threshold. With the default of 700, busy runs would trigger it many times a second."""
TOO_FEW_FILES, OPEN_FILES = 1024, 10_240
"""macOS starts a process with 256, fewer than the runs that may be busy at once, and allows at least 10,240."""


async def serve(settings: Settings, tasks: dict[str, Task], role: str | None = None) -> None:
    """`role` is `gateway` or `worker`. If it is None, the process is both."""
    allow_more_open_files()
    stop, clock = stop_on_signals(), SharedClock() if settings.temporal else SystemClock()
    async with Store.open(settings.records) as store, serving(store, clock, settings, tasks, role=role) as service:
        names = list(settings.platforms) if role != "worker" else []
        count = len(tasks) + bool(settings.agent)
        where = names + [f"http://{host}:{port}" for host, port in service.addresses]
        as_what = f" as a {role}" if role else ""
        log.info(
            "Serving %d tasks from %s%s on %s", count, store.database, as_what, " and ".join(where) or "no platform"
        )
        if names and not service.people.holders_of(OPERATOR):
            if sys.stdout.isatty():  # anything else may be a log, which others read
                print(f"This bot has no operator yet. {await invitation(store, settings)}\n", end="", flush=True)
            else:
                log.warning("This bot has no operator yet. For a code that makes one, run: handrail pair")
        exempt_start_up_from_collection()
        await service.until(stop)
    log.info("Shut down cleanly. Unfinished runs carry on at the next start")


@asynccontextmanager
async def serving(
    store: Store,
    clock: Clock,
    settings: Settings,
    tasks: dict[str, Task],
    also: Sequence[Adapter] = (),
    own_chat: str | None = None,
    role: str | None = None,
) -> AsyncIterator[Service]:
    """Run a service on every configured platform, and on the adapters in `also`."""
    sections = settings.platforms if role != "worker" else {}
    adapters = [platforms()[name].open(section, clock.now, clock.sleep) for name, section in sections.items()]
    routes = [route for adapter in adapters for route in adapter.routes()]
    require_listener(settings, routes)
    for warning in (*warnings_about(settings), *warnings_about_tasks(settings, tasks)):
        log.warning(warning)
    service = Service(
        store,
        clock,
        settings,
        tasks,
        [*adapters, *also],
        advances_runs=role != "gateway",
        is_gateway=role != "worker",
        own_chat=own_chat,
    )
    async with AsyncExitStack() as stack:
        stack.enter_context(store.listening(Notification.MOVED, log_state_change))
        await stack.enter_async_context(service.running())
        if settings.http:
            web_app = application(store, clock, service, settings, routes)
            service.addresses = await stack.enter_async_context(listening(settings.http.listen, web_app))
        yield service


def allow_more_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < TOO_FEW_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, OPEN_FILES) if hard > 0 else OPEN_FILES, hard))


def exempt_start_up_from_collection() -> None:
    """A full collection would otherwise walk every imported library, and hold up answers for tens of milliseconds."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
