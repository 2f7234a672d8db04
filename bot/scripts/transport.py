"""A way to reach Handrail: its database, beside the service, or its HTTP API from anywhere else."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from handrail.runtime.errors import RequestRefused
from handrail.runtime.scripts.messages import Report, Standing, Start

T = TypeVar("T")

RETRY_INTERVAL = 0.5


class Unreachable(RequestRefused):
    """The failure may be temporary. The report may or may not have arrived, so it is sent again under the same id."""


class Transport(Protocol):
    address: str
    secrets: list[str]
    environment: dict[str, str]
    """These variables let `handrail report` find the same service from inside a wrapped command."""

    async def start(self, report: Start, request_id: str | None = None) -> Standing: ...

    async def report(self, run: str, report: Report, request_id: str | None = None) -> Standing: ...

    def warning(self) -> str:
        """Return a warning if nobody will see the reports for now, and otherwise an empty string."""


async def retry_unreachable(attempt: Callable[[], Awaitable[T]], seconds: float) -> T:
    give_up_at = time.monotonic() + seconds
    while True:
        try:
            return await attempt()
        except Unreachable:
            if time.monotonic() + RETRY_INTERVAL > give_up_at:
                raise
        await asyncio.sleep(RETRY_INTERVAL)
