"""Finds a move that its platform did not report, when someone first writes under the chat's new id."""

import asyncio
import logging
from collections.abc import Iterable
from functools import partial

from handrail.adapters.adapter import Adapter, FindsMoves
from handrail.adapters.errors import PlatformError
from handrail.adapters.messages import Incoming
from handrail.bot.access.people import People
from handrail.bot.delivery.moves import Moves
from handrail.storage.store import Store
from handrail.storage.tables import moved_chats, shared_chats
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

MOST_LISTED, MOST_ASKED = 1000, 20
ASK_WITHIN = 2.0
"""The message waits meanwhile, and it may be a stop."""


class MoveFinder:
    def __init__(self, store: Store, people: People, moves: Moves, adapters: Iterable[Adapter]) -> None:
        self._store = store
        self._people = people
        self._moves = moves
        self._adapters = {each.platform: each for each in adapters if isinstance(each, FindsMoves)}
        self._settled: set[str] = set()
        """The chats whose past is known. A chat can have been another only before its first message."""

    def earlier_ids(self, incoming: Incoming, tx: Tx) -> list[str]:
        """Returns the chats that this one may have been: roles' channels, then those with the latest runs."""
        place, adapter = incoming.place, self._adapters.get(incoming.place.platform)
        # Anyone can add the bot to a group, so a stranger's message must cause no calls.
        if not adapter or incoming.private or place.chat in self._settled or not self._people.given_to(incoming.sender):
            return []
        with_runs = shared_chats.latest(tx, place.platform, MOST_LISTED)
        known = dict.fromkeys([] if place.chat in with_runs else [*self._people.channels.values(), *with_runs])
        found = [was for was in known if adapter.may_have_become(was, place.chat)][:MOST_ASKED]
        return [was for was in found if not moved_chats.find(tx, was)]

    async def look_before(self, incoming: Incoming) -> None:
        """Follows each move that it finds. If the platform does not answer, it asks again at the next message."""
        if incoming.private or not (adapter := self._adapters.get(incoming.place.platform)):
            return
        if earlier := await self._store.quick_read(partial(self.earlier_ids, incoming)):
            answers = await asyncio.gather(*(self._ask(adapter, was) for was in earlier))
            if all(answers):
                self._settled.add(incoming.place.chat)

    async def _ask(self, adapter: FindsMoves, chat: str) -> bool:
        try:
            async with asyncio.timeout(ASK_WITHIN):
                move = await adapter.move_of(chat)
        except (PlatformError, TimeoutError) as error:
            log.warning("Cannot tell whether %s has a new id: %s", chat, str(error) or "no answer")
            return False
        if move:
            await self._moves.follow(move)
        return True
