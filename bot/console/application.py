from aiohttp import web

from handrail.bot.access.people import People
from handrail.bot.service.settings import Settings
from handrail.runtime.clock import Clock
from handrail.storage.store import Store


def console(store: Store, clock: Clock, people: People, settings: Settings) -> web.Application:
    """To be mounted at /console."""
    return web.Application()
