"""The one HTTP server: the platforms' routes, and the health check."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web

from handrail.bot.service.errors import SetupError
from handrail.bot.service.service import Service


@asynccontextmanager
async def serving_http(listen: str, service: Service, routes: Iterable[web.RouteDef]) -> AsyncIterator[None]:
    async def health(_: web.Request) -> web.Response:
        problems, unreachable = await service.health()
        report = {"ok": not problems, "problems": problems, "unreachable_chats": unreachable}
        return web.json_response(report, status=503 if problems else 200)

    app = web.Application()
    app.add_routes([web.get("/healthz", health), *routes])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        host, _, port = listen.rpartition(":")
        try:
            await web.TCPSite(runner, host.strip("[]"), int(port)).start()
        except OSError as error:
            raise SetupError(f"Cannot listen on {listen}: {error.strerror}. Change http.listen.") from None
        yield
    finally:
        await runner.cleanup()
