"""Opens a form as a dialog, on a platform that has them."""

import asyncio
import logging
from collections.abc import Iterable

from handrail.adapters.adapter import Adapter, OpensForms
from handrail.adapters.errors import PlatformError
from handrail.adapters.messages import Form, Incoming

log = logging.getLogger(__name__)

OPEN_WITHIN = 2.0
"""The click's acknowledgement waits meanwhile, and so does the chat's next message, which may be a stop."""


class Dialogs:
    def __init__(self, adapters: Iterable[Adapter]) -> None:
        self._adapters = {adapter.platform: adapter for adapter in adapters if isinstance(adapter, OpensForms)}

    async def open(self, opener: Incoming, form: Form) -> bool:
        """Return False if it did not open, so that the caller asks in the chat instead."""
        adapter = self._adapters.get(opener.place.platform)
        if not (adapter and opener.trigger):
            return False
        try:
            async with asyncio.timeout(OPEN_WITHIN):
                await adapter.open_form(opener, form)
        except (PlatformError, TimeoutError) as error:
            log.info("A form did not open in %s, so its fields are asked for in the chat: %r", opener.place.chat, error)
            return False
        return True
