"""Settles what a payload leaves open about its sender: whether they are one of ours, and whether they are an app."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress

from handrail.adapters.errors import PlatformError
from handrail.adapters.messages import Incoming, Place
from handrail.adapters.slack.inbound import Identity, Payload
from handrail.adapters.slack.profiles import Profiles

logger = logging.getLogger(__name__)

LOOKUP_TIMEOUT = 1.0
"""With the look-up of a file's name, it is still within the three seconds that Slack allows for an acknowledgement."""
REMEMBERED_FOR = 3600.0
MOST_REMEMBERED = 10_000
MOST_AUTOMATED, AUTOMATED_WITHIN = 5, 600.0
"""An app that answers for a person may answer the bot too. Leaving one message unanswered ends that exchange."""


class Senders:
    def __init__(self, profiles: Profiles, now: Callable[[], float]) -> None:
        self._profiles = profiles
        self._now = now
        self._users: OrderedDict[str, tuple[float, Payload]] = OrderedDict()
        self._automated: dict[str, dict[str, float]] = {}

    async def is_outsider(self, incoming: Incoming, me: Identity) -> bool:
        """Someone whom Slack does not place in our workspace or organisation is an outsider."""
        if not (user := await self._user(incoming.sender)):
            logger.warning(
                "Took %s for an outsider, because Slack did not say whether their workspace is part of this "
                "organisation. Check that the app has the scope users:read, with `handrail doctor`",
                incoming.sender,
            )
            return True
        return bool(user["is_stranger"]) or not any(map(me.is_ours, user["homes"]))

    async def is_answered(self, automated: Incoming) -> bool:
        """Whether to take a message that has a `bot_id`. An app's own has a `user` too, so only Slack can tell."""
        if (await self._user(automated.sender)).get("is_bot"):
            return False
        now = self._now()
        self._automated = {
            sender: recent
            for sender, times in self._automated.items()
            if (recent := {message: at for message, at in times.items() if now - at < AUTOMATED_WITHIN})
        }
        taken = self._automated.setdefault(automated.sender, {})
        if len(taken) < MOST_AUTOMATED:
            taken.setdefault(automated.id, now)
        return automated.id in taken

    async def _user(self, sender: str) -> Payload:
        """It is empty if Slack does not say in time."""
        if sender in self._users and self._now() - self._users[sender][0] < REMEMBERED_FOR:
            return self._users[sender][1]
        user: Payload = {}
        with suppress(PlatformError, TimeoutError):
            async with asyncio.timeout(LOOKUP_TIMEOUT):
                user = await self._profiles.user(Place(sender).native_id)
        if not user:
            return {}
        homes = (
            user.get("team_id"),
            user.get("enterprise_id"),
            (user.get("enterprise_user") or {}).get("enterprise_id"),
        )
        facts = {"homes": homes, "is_bot": user.get("is_bot"), "is_stranger": user.get("is_stranger")}
        self._users[sender] = (self._now(), facts)
        if len(self._users) > MOST_REMEMBERED:
            self._users.popitem(last=False)
        return facts
