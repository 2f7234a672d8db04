"""Gives the platforms that have a menu of commands their menu, in each language."""

import logging
from collections.abc import Collection, Iterable

from handrail.adapters.adapter import Adapter, ShowsMenus
from handrail.adapters.errors import PlatformError, Refused, Throttled
from handrail.bot import locales
from handrail.bot.wording.catalogue import catalogue
from handrail.runtime.base.clock import Clock

log = logging.getLogger(__name__)

RETRY_SECONDS = 300.0


async def set_menus(
    clock: Clock, adapters: Iterable[Adapter], usual_language: str, with_guests: Collection[str]
) -> None:
    """Keep trying through an outage. The bot works without a menu, so no failure here ends the service.

    On the platforms `with_guests`, the usual menu is the guests', so that it is replaced once they are shut out again.
    """
    waiting = {adapter.platform: adapter for adapter in adapters if isinstance(adapter, ShowsMenus)}
    while waiting:
        retry_at = clock.now() + RETRY_SECONDS
        for platform, adapter in list(waiting.items()):
            try:
                await adapter.set_menus(_menus("guest_menu." if platform in with_guests else "menu."), usual_language)
                if platform in with_guests:
                    await adapter.set_menus(_menus("menu."), usual_language, for_groups=True)
            except PlatformError as error:
                log.warning("The menu of commands on %s is not set, but commands can be typed: %s", platform, error)
                if isinstance(error, Throttled):
                    retry_at = max(retry_at, clock.now() + error.retry_after)
                if not isinstance(error, Refused):
                    continue
            del waiting[platform]
        if waiting:
            await clock.sleep(retry_at - clock.now())


def _menus(prefix: str) -> dict[str, dict[str, str]]:
    keys = [key for key in catalogue(locales.DEFAULT) if key.startswith(prefix)]
    return {
        language: {key.removeprefix(prefix): catalogue(language)[key] for key in keys} for language in locales.LANGUAGES
    }
