"""The adapters that the settings ask for. Each SDK is imported only if it is used."""

from typing import Any

from aiohttp import web
from pydantic import BaseModel, SecretStr

from handrail.adapters.adapter import Adapter
from handrail.bot.service.errors import SetupError
from handrail.bot.service.settings import Settings
from handrail.runtime.clock import Clock


def platforms_of(settings: Settings, clock: Clock) -> tuple[list[Adapter], list[web.RouteDef]]:
    adapters: list[Adapter] = []
    routes: list[web.RouteDef] = []
    if settings.slack:
        from handrail.adapters.slack import SlackAdapter

        slack = SlackAdapter(**_revealed(settings.slack), now=clock.now, sleep=clock.sleep)
        adapters.append(slack)
        routes += slack.routes()
    if settings.telegram:
        from handrail.adapters.telegram import TelegramAdapter

        telegram = TelegramAdapter(**_revealed(settings.telegram), now=clock.now, sleep=clock.sleep)
        adapters.append(telegram)
        routes += telegram.routes()
    if routes and not settings.http:
        raise SetupError(
            f"A platform is set to deliver to {routes[0].path} over HTTP, but nothing listens. "
            'Add [http] with listen = "127.0.0.1:8080" to the settings.'
        )
    return adapters, routes


def _revealed(section: BaseModel) -> dict[str, Any]:
    return {key: value.get_secret_value() if isinstance(value, SecretStr) else value for key, value in section}
