"""Gathers what a message replies to or links to, for a task that is given the message."""

import asyncio
import logging
from collections.abc import Iterable
from dataclasses import dataclass

from handrail.adapters.adapter import Adapter, LooksUpReferences
from handrail.adapters.errors import PlatformError
from handrail.adapters.messages import Incoming, Message, Reference, Upload, as_quotation

log = logging.getLogger(__name__)

LOOK_UP_WITHIN = 3.0
"""The chat's next message waits meanwhile, and it may be a stop."""


@dataclass(frozen=True)
class Referenced:
    messages: tuple[Reference, ...] = ()
    is_complete: bool = True
    """False if the platform did not say what else there is."""

    @property
    def text(self) -> str:
        """Every line is marked as a quotation, so that neither a task nor a model takes it for the sender's."""
        return "\n\n".join(as_quotation(_with_author(each)) for each in self.messages)

    @property
    def files(self) -> tuple[Upload, ...]:
        return tuple(file for each in self.messages for file in each.files)


class References:
    def __init__(self, adapters: Iterable[Adapter]) -> None:
        self._adapters = {each.platform: each for each in adapters if isinstance(each, LooksUpReferences)}

    async def of(self, message: Incoming) -> Referenced:
        if not isinstance(message, Message):
            return Referenced()
        if not (adapter := self._adapters.get(message.place.platform)):
            return Referenced(message.references)
        try:
            async with asyncio.timeout(LOOK_UP_WITHIN):
                return Referenced((*await adapter.references_of(message), *message.references))
        except (PlatformError, TimeoutError) as error:
            log.warning("Cannot read what a message in %s points at: %r", message.place.chat, error)
            return Referenced(message.references, is_complete=False)


def file_lines(files: Iterable[Upload]) -> list[str]:
    return [f"📎 {file.name}" for file in files]


def _with_author(reference: Reference) -> str:
    content = "\n".join(filter(None, [reference.text, *file_lines(reference.files)]))
    return f"{reference.author}: {content}" if reference.author else content
