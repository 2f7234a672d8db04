"""The code that makes an operator. Only someone on the host ever sees one."""

import asyncio
import time
from contextlib import suppress

from handrail.adapters.adapter import LinksToChat
from handrail.adapters.errors import PlatformError
from handrail.adapters.registry import platforms
from handrail.bot.access import tokens
from handrail.bot.access.tokens import Purpose
from handrail.bot.settings.schema import Settings
from handrail.storage.store import Store

LINK_TIMEOUT = 5.0


async def invitation(store: Store, settings: Settings) -> str:
    """Issue a pairing code, which voids any earlier one, and return the instructions for using it."""
    code = await store.write(lambda tx: tokens.issue(tx, Purpose.PAIR, "", time.time()))
    minutes = Purpose.PAIR.lifetime // 60
    links = [await _link(settings, platform, code) for platform in settings.platforms]
    by_link = "".join(f"\nOr open this link, and press Start:\n\n    {link}\n" for link in links if link)
    return f"To become one, send this to the bot in private, within {minutes} minutes:\n\n    pair {code}\n{by_link}"


async def _link(settings: Settings, platform: str, code: str) -> str:
    """Return "" if the platform has no such links or does not answer. The code can still be typed."""
    with suppress(PlatformError, TimeoutError):
        adapter = platforms()[platform].open(settings.platforms[platform], time.time, asyncio.sleep)
        try:
            async with asyncio.timeout(LINK_TIMEOUT):
                return await adapter.start_link(code) if isinstance(adapter, LinksToChat) else ""
        finally:
            await adapter.close()
    return ""
