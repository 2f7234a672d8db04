"""Opens the transport that the options name, and runs the command. Each function returns the exit code."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

from handrail.bot.scripts.messages import say
from handrail.bot.scripts.transport import Transport
from handrail.bot.settings.errors import SetupError
from handrail.runtime.errors import RequestRefused

Service = tuple[Path | None, str | None, str | None]
"""--config, --url and --token."""

NOT_RUN = 125
"""`timeout` and `docker run` use the same exit code when the command was not run."""


async def wrap(
    service: Service, argv: Sequence[str], options: dict[str, str | None], kill_after: float, retry_for: float
) -> int:
    from handrail.bot.scripts.exec import Wrapper

    async with AsyncExitStack() as stack:
        try:
            wrapper = Wrapper(await stack.enter_async_context(_open_transport(*service)), argv, **options)
            await wrapper.begin()
        except (RequestRefused, SetupError) as error:
            say(f"{error} The command was not run.")
            return NOT_RUN
        return await wrapper.run(kill_after=kill_after, retry_for=retry_for)


async def report(
    service: Service, run: str | None, retry_for: float, work: Callable[..., Awaitable[int]], arguments: dict[str, Any]
) -> int:
    from handrail.bot.scripts.report import Script

    async with _open_transport(*service) as transport:
        return await work(Script(transport, run, retry_for), **arguments)


@asynccontextmanager
async def _open_transport(config: Path | None, url: str | None, token: str | None) -> AsyncIterator[Transport]:
    """A script calls Handrail many times, so only the transport that it uses is imported."""
    async with AsyncExitStack() as stack:
        if url:
            from handrail.bot.scripts.http_transport import HttpTransport

            await stack.enter_async_context((remote := HttpTransport(url, token)).session)
            yield remote
        else:
            from handrail.bot.scripts.database_transport import DatabaseTransport
            from handrail.bot.settings.load import load_settings

            yield DatabaseTransport(load_settings(config), stack)
