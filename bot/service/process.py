"""A whole service from its settings."""

import asyncio
import gc
import logging
import signal
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from handrail.adapters.adapter import Adapter
from handrail.adapters.messages import Place
from handrail.bot.service.http import application, listening
from handrail.bot.service.platforms import platforms_of
from handrail.bot.service.service import Service
from handrail.bot.service.settings import Settings
from handrail.runtime.clock import Clock, SystemClock
from handrail.runtime.roles import TOKEN
from handrail.runtime.task import Task
from handrail.storage.store import Store

log = logging.getLogger(__name__)

SHORTEST_TOKEN = 16
YOUNG_OBJECTS = 20_000
"""Before a collection. Busy runs keep more than the default of 700 alive, and would be walked many times a second."""


async def serve(settings: Settings, tasks: dict[str, Task]) -> None:
    stop = stop_on_signals()
    async with Store.open(settings.database_path) as store, serving(store, SystemClock(), settings, tasks) as service:
        platforms = [name for name in ("slack", "telegram") if getattr(settings, name)]
        count = len(tasks) + bool(settings.agent)
        where = platforms + [f"http://{host}:{port}" for host, port in service.addresses]
        log.info("Serving %d tasks from %s on %s", count, store.path, " and ".join(where) or "no platform")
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
) -> AsyncIterator[Service]:
    """On every configured platform, and `also` on these."""
    adapters, routes = platforms_of(settings, clock)
    if adapters and not any(settings.roles.values()):
        log.warning("Nobody is listed under [roles], so the bot will only tell people their ids")
    for role, chat in settings.channels.items():
        if not getattr(settings, platform := Place(chat).platform):
            log.warning("channels.%s is on %s, which is not set up, so its cards will not be posted", role, platform)
    for warning in _about_tokens(settings):
        log.warning(warning)
    service = Service(store, clock, settings, tasks, [*adapters, *also], own_chat=own_chat)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(service.running())
        if settings.http:
            web_app = application(store, clock, service, settings, routes)
            service.addresses = await stack.enter_async_context(listening(settings.http.listen, web_app))
        yield service


def _about_tokens(settings: Settings) -> Iterator[str]:
    tokens = settings.http.tokens if settings.http else {}
    for name, token in tokens.items():
        if len(token.get_secret_value()) < SHORTEST_TOKEN:
            yield f"http.tokens.{name} is short enough to guess. Make one with: openssl rand -hex 32"
    for holder in {holder for holders in settings.roles.values() for holder in holders}:
        if holder.startswith(TOKEN) and holder.removeprefix(TOKEN) not in tokens:
            yield f"[roles] names {holder}, which is not among http.tokens"


def exempt_start_up_from_collection() -> None:
    """A full collection would otherwise walk every imported library, and hold up answers for tens of milliseconds."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
