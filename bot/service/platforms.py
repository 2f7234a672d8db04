"""The adapters that the settings ask for. Each SDK is imported only if it is used."""

from typing import TYPE_CHECKING, Any

from aiohttp import web
from pydantic import BaseModel, SecretStr

from handrail.adapters.adapter import Adapter
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings, Slack, Telegram
from handrail.runtime.base.clock import Clock

if TYPE_CHECKING:
    from handrail.adapters.slack import SlackAdapter
    from handrail.adapters.telegram import TelegramAdapter


def platforms_of(settings: Settings, clock: Clock) -> tuple[list[Adapter], list[web.RouteDef]]:
    adapters = [adapter_for(section, clock) for section in (settings.slack, settings.telegram) if section]
    routes = [route for adapter in adapters for route in adapter.routes()]
    require_listener(settings, routes)
    return [*adapters], routes


def require_listener(settings: Settings, routes: list[web.RouteDef]) -> None:
    if routes and not settings.http:
        raise SetupError(
            f"A platform is set to deliver to {routes[0].path} over HTTP, but nothing listens. "
            'Add [http] with listen = "127.0.0.1:8080" to the settings.'
        )


def adapter_for(section: Slack | Telegram, clock: Clock) -> "SlackAdapter | TelegramAdapter":
    if isinstance(section, Slack):
        from handrail.adapters.slack import SlackAdapter

        return SlackAdapter(**_revealed(section), now=clock.now, sleep=clock.sleep)
    from handrail.adapters.telegram import TelegramAdapter

    return TelegramAdapter(**_revealed(section), now=clock.now, sleep=clock.sleep)


def _revealed(section: BaseModel) -> dict[str, Any]:
    return {key: value.get_secret_value() if isinstance(value, SecretStr) else value for key, value in section}
