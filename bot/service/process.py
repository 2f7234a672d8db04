"""Builds a service from its settings, and runs it until a signal stops it."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from handrail.adapters.adapter import Adapter
from handrail.adapters.registry import platforms
from handrail.bot.access.pairing import invitation
from handrail.bot.service.dispatch import clock_for
from handrail.bot.service.http import application, listening, require_listener, require_listener_for_webhooks
from handrail.bot.service.interpreter import allow_more_open_files, exempt_start_up_from_collection, stop_on_signals
from handrail.bot.service.logs import log_state_change
from handrail.bot.service.service import Service
from handrail.bot.settings.schema import Settings
from handrail.bot.settings.warnings import warnings_about, warnings_about_tasks
from handrail.runtime.base.clock import Clock
from handrail.runtime.roles import OPERATOR
from handrail.runtime.task import Task
from handrail.storage.store import Store
from handrail.storage.transaction import Notification

log = logging.getLogger(__name__)


async def serve(settings: Settings, tasks: dict[str, Task], role: str | None = None) -> None:
    """`role` is `gateway` or `worker`. If it is None, the process is both."""
    allow_more_open_files()
    stop = stop_on_signals()
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(Store.open(settings.records))
        running = serving(store, clock_for(settings), settings, tasks, role=role, supervised=True)
        if service := await _unless_stopped(stop, stack.enter_async_context(running)):
            await _say_that_it_serves(store, service, settings, len(tasks) + bool(settings.agent), role)
            exempt_start_up_from_collection()
            await service.until(stop)
    log.info("Shut down cleanly. Unfinished runs carry on at the next start")


async def _unless_stopped(stop: asyncio.Event, starting: Awaitable[Service]) -> Service | None:
    """A start includes the worker's import of the tasks, which may take any time."""
    try:
        async with asyncio.timeout(None) as limit:
            stopping = asyncio.create_task(_expire_on(stop, limit))
            try:
                return await starting
            finally:
                stopping.cancel()
    except TimeoutError:
        if not limit.expired():
            raise
        return None


async def _expire_on(event: asyncio.Event, limit: asyncio.Timeout) -> None:
    await event.wait()
    limit.reschedule(0)


async def _say_that_it_serves(store: Store, service: Service, settings: Settings, count: int, role: str | None) -> None:
    names = list(settings.platforms) if role != "worker" else []
    where = names + [f"http://{host}:{port}" for host, port in service.addresses]
    as_what = f" as a {role}" if role else ""
    log.info("Serving %d tasks from %s%s on %s", count, store.database, as_what, " and ".join(where) or "no platform")
    if names and not service.people.holders_of(OPERATOR):
        if sys.stdout.isatty():  # anything else may be a log, which others read
            print(f"This bot has no operator yet. {await invitation(store, settings)}\n", end="", flush=True)
        else:
            log.warning("This bot has no operator yet. For a code that makes one, run: handrail pair")


@asynccontextmanager
async def serving(
    store: Store,
    clock: Clock,
    settings: Settings,
    tasks: dict[str, Task],
    also: Sequence[Adapter] = (),
    own_chat: str | None = None,
    role: str | None = None,
    supervised: bool = False,
) -> AsyncIterator[Service]:
    """Run a service on every configured platform, and on the adapters in `also`."""
    sections = settings.platforms if role != "worker" else {}
    adapters = [platforms()[name].open(section, clock.now, clock.sleep) for name, section in sections.items()]
    routes = [route for adapter in adapters for route in adapter.routes()]
    require_listener(settings, routes)
    if role != "worker":
        require_listener_for_webhooks(settings)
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
        supervised=supervised,
        own_chat=own_chat,
    )
    # It is built first, so that the service is reachable as soon as its worker takes runs.
    web_app = application(store, clock, service, settings, routes) if settings.http else None
    async with AsyncExitStack() as stack:
        stack.enter_context(store.listening(Notification.MOVED, log_state_change))
        await stack.enter_async_context(service.running())
        if settings.http and web_app is not None:
            service.addresses = await stack.enter_async_context(listening(settings.http.listen, web_app))
        yield service
