"""What to call a shared chat in a message about it. Its name is looked up when it refuses a post."""

import asyncio
from contextlib import suppress

from handrail.adapters.adapter import Adapter, LooksUpChats
from handrail.adapters.errors import PlatformError
from handrail.bot.access.display_names import cleaned
from handrail.bot.access.people import People
from handrail.bot.wording.catalogue import Words

LOOK_UP_WITHIN = 1.0
"""The private copies wait meanwhile."""
TRUSTED_FOR = 3600.0
MOST_KEPT = 1000


class ChatNames:
    def __init__(self, people: People) -> None:
        self._people = people
        self._names: dict[str, tuple[str, float]] = {}
        """Each chat's name and when it was asked for, oldest first."""

    async def look_up(self, adapter: Adapter, chat: str, now: float) -> None:
        """If the platform does not say, as when the bot has been removed, an earlier name stays."""
        name, asked_at = self._names.get(chat, ("", now - TRUSTED_FOR))
        if abs(now - asked_at) < TRUSTED_FOR or not isinstance(adapter, LooksUpChats):
            return
        with suppress(PlatformError, TimeoutError):
            async with asyncio.timeout(LOOK_UP_WITHIN):
                name = cleaned(await adapter.chat_name(chat))
        self._names.pop(chat, None)
        self._names[chat] = (name, now)
        if len(self._names) > MOST_KEPT:
            del self._names[next(iter(self._names))]

    def worded(self, words: Words, chat: str, *, with_id: bool = False) -> str:
        """With no name, it goes by the role whose channel it is, or else by its id."""
        if name := self._names.get(chat, ("", 0))[0]:
            label = words("chat_name.named", name=name)
        elif roles := [role for role, channel in self._people.channels.items() if channel == chat]:
            label = words("chat_name.of_role", role=roles[0])
        else:
            return chat
        return words("in_brackets", name=label, detail=chat) if with_id else label
