"""People's names and time zones, from `users.info`."""

import logging
from collections.abc import Callable

from handrail.adapters.errors import ChatGone, Refused
from handrail.adapters.messages import Profile
from handrail.adapters.slack.api import WebApi
from handrail.adapters.slack.errors import MissingScope
from handrail.adapters.slack.inbound import Payload
from handrail.text import scrub

logger = logging.getLogger(__name__)

PAUSE_WITHOUT_SCOPE = 600.0
"""An app keeps its token when it is reinstalled with more scopes, so Slack is asked again after this many seconds."""


class Profiles:
    def __init__(self, api: WebApi, now: Callable[[], float]) -> None:
        self._api = api
        self._now = now
        self._paused_until: float | None = None

    async def of(self, user: str) -> Profile | None:
        found = await self.user(user)
        profile = found.get("profile") or {}
        names = (profile.get("display_name"), profile.get("real_name"), found.get("real_name"), found.get("name"))
        name = next((name.strip() for name in names if name and name.strip()), "")
        return Profile(scrub(name), found.get("tz") or "") if name else None

    async def user(self, user: str) -> Payload:
        """It is empty if Slack will not say."""
        if self._paused_until is not None and self._now() < self._paused_until:
            return {}
        try:
            return (await self._api.prepare(self._api.client.users_info, user=user))["user"] or {}
        except MissingScope:
            if self._paused_until is None:
                logger.info("The Slack app lacks users:read, so names are not looked up. See `handrail doctor`")
            self._paused_until = self._now() + PAUSE_WITHOUT_SCOPE
            return {}
        except (ChatGone, Refused):
            return {}
