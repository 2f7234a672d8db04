"""The one HTTP server: the platforms' routes, the API, the console, the health check and the metrics."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web

from handrail.bot.api.operations import Api
from handrail.bot.api.protocol import sub_application
from handrail.bot.console.application import console
from handrail.bot.service.errors import SetupError
from handrail.bot.service.metrics import Metrics
from handrail.bot.service.service import Service
from handrail.bot.service.settings import Settings
from handrail.runtime.clock import Clock
from handrail.storage.store import Store


def application(
    store: Store,
    clock: Clock,
    service: Service,
    settings: Settings,
    routes: Iterable[web.RouteDef],
) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        problems, unreachable = await service.health()
        report = {"ok": not problems, "problems": problems, "unreachable_chats": unreachable}
        return web.json_response(report, status=503 if problems else 200)

    async def home(_: web.Request) -> web.Response:
        raise web.HTTPFound("/console/")

    app, metrics = web.Application(), Metrics(store, clock, service)
    app.add_routes([web.get("/", home), web.get("/healthz", health), web.get("/metrics", metrics.respond), *routes])
    operations = Api(store, clock, service.runtime, service.people, settings).operations()
    tokens = settings.http.tokens if settings.http else {}
    app.add_subapp("/v1", sub_application(store, tokens, operations, metrics.count_request))
    app.add_subapp("/console", console(store, clock, service.people, settings))
    return app


@asynccontextmanager
async def listening(listen: str, app: web.Application) -> AsyncIterator[list[tuple[str, int]]]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        host, _, port = listen.rpartition(":")
        try:
            await web.TCPSite(runner, host.strip("[]"), int(port)).start()
        except OSError as error:
            raise SetupError(f"Cannot listen on {listen}: {error.strerror}. Change http.listen.") from None
        yield [address[:2] for address in runner.addresses]
    finally:
        await runner.cleanup()
