"""A way to reach Handrail: its database, beside the service, or its HTTP API from anywhere else."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from handrail.runtime.errors import RequestRefused
from handrail.runtime.scripts.messages import Report, Standing, Start

T = TypeVar("T")

BETWEEN_TRIES = 0.5


class Unreachable(RequestRefused):
    """It may pass. Whether the report arrived is not known, so it is sent again under the same id."""


class Transport(Protocol):
    address: str
    secrets: list[str]
    environment: dict[str, str]
    """For `handrail report` to find the same service from inside a wrapped command."""

    async def start(self, report: Start, request_id: str | None = None) -> Standing: ...

    async def report(self, run: str, report: Report, request_id: str | None = None) -> Standing: ...

    def warning(self) -> str:
        """If what has been reported reaches nobody for now."""


async def patiently(attempt: Callable[[], Awaitable[T]], seconds: float) -> T:
    give_up_at = time.monotonic() + seconds
    while True:
        try:
            return await attempt()
        except Unreachable:
            if time.monotonic() + BETWEEN_TRIES > give_up_at:
                raise
        await asyncio.sleep(BETWEEN_TRIES)
