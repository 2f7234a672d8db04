"""Hands what arrives to the bot, and says whether the platform may be told so."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from handrail.adapters.adapter import Accept, FieldErrors
from handrail.adapters.messages import Message, Move, Press, Submission

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Acknowledgement:
    """The platform may be told that something arrived."""

    errors: FieldErrors | None = None
    """Why a submission was turned down."""


class Intake:
    """It lasts for one call of `listen`. Leaving the context cancels the work that was started in the background."""

    def __init__(self, accept: Accept) -> None:
        self._accept = accept
        self._chat_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._background: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> "Intake":
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)

    async def store(
        self, incoming: Message | Press | Submission, complete: Callable[[], Awaitable[Message | Press]] | None = None
    ) -> Acknowledgement | None:
        """Return None if storing it failed. Each chat's messages are stored in order, and no chat blocks another.

        `complete` gives a fuller version to store. It runs under the chat's lock, so no later message overtakes it.
        """
        async with self._chat_locks.setdefault(incoming.place.chat, asyncio.Lock()):
            try:
                return Acknowledgement(await self._accept(await complete() if complete else incoming))
            except Exception:
                logger.exception("Could not store %s, so it is left unacknowledged", incoming.id)
                return None

    async def store_move(self, move: Move) -> bool:
        """Return False if storing it failed."""
        try:
            await self._accept(move)
        except Exception:
            logger.exception("Could not store that %s is now %s, so it is left unacknowledged", move.was, move.chat)
            return False
        return True

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """Start one piece of work. If it fails, the failure is only logged."""
        self._start(work).add_done_callback(_log_failure)

    async def run_concurrently(self, *loops: Coroutine[Any, Any, None]) -> None:
        """Run the loops concurrently, and raise the first exception that any of them raises."""
        await asyncio.gather(*map(self._start, loops))

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)
        return task


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        logger.error("Receiving a message failed", exc_info=error)
