"""Retries what receiving depends on, and says when it has been failing for too long."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from handrail.adapters.errors import Misconfigured, PlatformError, Throttled, Unavailable
from handrail.network.errors import BadVariable, network_error_behind

logger = logging.getLogger(__name__)

UNHEALTHY_AFTER = 60.0
BACKOFF_SECONDS = (0.0, 1.0, 2.0, 4.0, 8.0, 15.0)
CHECK_INTERVAL = 30.0

Result = TypeVar("Result")


class Obstructed(Unavailable):
    """Something in the set-up is in the way, which the message names. It can be put right while the service runs."""


class SettingRefused(Unavailable):
    """The platform refuses a setting, which the message names. Fatal at start-up; later, it is an outage."""


def network_failure(platform: str, error: Exception) -> Unavailable | None:
    """What to raise if a proxy or a certificate stopped the request, which was then never sent."""
    if not (cause := network_error_behind(error)):
        return None
    return (SettingRefused if isinstance(cause, BadVariable) else Obstructed)(f"{platform} cannot be reached. {cause}")


class Health:
    """Adds up the time spent failing, and starts afresh only after a clean minute.

    One success is not enough: two pollers on one token each win now and then, and both are broken.
    """

    def __init__(self, activity: str, now: Callable[[], float], sleep: Callable[[float], Awaitable[None]]) -> None:
        self._activity = activity
        self._now = now
        self._sleep = sleep
        self._has_worked = False
        self._cause: str | None = None
        self._changed_at = now()
        self._seconds_lost = 0.0
        self._failures = 0

    def problem(self) -> str | None:
        if self._cause is None:
            return None
        seconds = self._seconds_lost + self._now() - self._changed_at
        return (
            f"{self._activity} has been failing for {seconds:.0f} s: {self._cause}"
            if seconds >= UNHEALTHY_AFTER
            else None
        )

    async def retry(self, attempt: Callable[[], Awaitable[Result]]) -> Result:
        """Repeat `attempt` until it works."""
        while True:
            try:
                result = await attempt()
            except PlatformError as error:
                if isinstance(error, SettingRefused) and not self._has_worked:
                    raise Misconfigured(str(error)) from None
                await self.back_off(error)
            else:
                self._succeeded()
                return result

    async def watch(self, check: Callable[[], Awaitable[object]]) -> None:
        """Run `check` periodically, to detect failures that would otherwise look like an absence of messages."""
        while True:
            await self._sleep(CHECK_INTERVAL)
            await self.retry(check)

    async def back_off(self, error: PlatformError) -> None:
        if self._cause is None:
            if self._now() - self._changed_at >= UNHEALTHY_AFTER:
                self._seconds_lost, self._failures = 0.0, 0
            self._changed_at = self._now()
        if self._cause is None or (isinstance(error, Obstructed) and str(error) != self._cause):
            logger.warning("%s failed and will be retried: %s", self._activity, error)
        self._cause = str(error)
        pause = BACKOFF_SECONDS[min(self._failures, len(BACKOFF_SECONDS) - 1)]
        self._failures += 1
        await self._sleep(max(pause, error.retry_after) if isinstance(error, Throttled) else pause)

    def _succeeded(self) -> None:
        self._has_worked = True
        if self._cause is not None:
            self._seconds_lost += self._now() - self._changed_at
            self._cause, self._changed_at = None, self._now()
            logger.info("%s works again", self._activity)
