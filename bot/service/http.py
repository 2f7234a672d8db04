"""The one HTTP server: the platforms' routes, the webhooks, the API, the console, the health check and the metrics."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

from aiohttp import web

from handrail.bot.service.connections import Connections
from handrail.bot.service.metrics import Metrics
from handrail.bot.service.service import Service
from handrail.bot.settings.errors import SetupError
from handrail.bot.settings.schema import Settings
from handrail.bot.web import limits, webhooks
from handrail.bot.web.api.operations import Api
from handrail.bot.web.api.protocol import sub_application
from handrail.bot.web.console.application import console
from handrail.bot.web.hooks.receiver import Receiver
from handrail.bot.web.methods import answer_options
from handrail.runtime.base.clock import Clock
from handrail.storage.errors import StorageError
from handrail.storage.store import Store

BACKLOG_SECONDS = 0.9
"""With the health check's own time limit, this keeps the answer within five seconds."""
_ADD_HTTP = 'Add [http] with listen = "127.0.0.1:8080" to the settings.'


def application(
    store: Store,
    clock: Clock,
    service: Service,
    settings: Settings,
    routes: Iterable[web.RouteDef],
) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        problems, unreachable = await service.health()
        report = {"ok": not problems, "problems": problems, "unreachable_chats": unreachable, "backlog": None}
        with suppress(StorageError, TimeoutError):  # `problems` says so
            async with asyncio.timeout(BACKLOG_SECONDS):
                report["backlog"] = (await service.backlog())._asdict()
        return web.json_response(report, status=503 if problems else 200)

    async def home(_: web.Request) -> web.Response:
        raise web.HTTPFound("/console/")

    app, metrics = web.Application(middlewares=[answer_options]), Metrics(store, clock, service)
    app.add_routes([web.get("/", home), web.get("/healthz", health), web.get("/metrics", metrics.respond)])
    hooks = Receiver(store, clock, settings.webhooks).routes()
    app.add_routes(webhooks.recorded(service.refusals, route) for route in (*routes, *hooks))
    operations = Api(store, clock, service.runtime, service.people, settings).operations()
    tokens = settings.http.tokens if settings.http else {}
    app.add_subapp("/v1", sub_application(store, service.refusals, tokens, operations, metrics.count_request))
    app.add_subapp("/console", console(store, clock, service.people, settings))
    return app


def require_listener(settings: Settings, routes: list[web.RouteDef]) -> None:
    if routes and not settings.http:
        raise SetupError(
            f"A platform is set to deliver to {routes[0].path} over HTTP, but nothing listens. {_ADD_HTTP}"
        )


def require_listener_for_webhooks(settings: Settings) -> None:
    if settings.webhooks and not settings.http:
        raise SetupError(
            f"[webhooks.{min(settings.webhooks)}] takes deliveries over HTTP, but nothing listens. {_ADD_HTTP}"
        )


@asynccontextmanager
async def listening(listen: str, app: web.Application) -> AsyncIterator[list[tuple[str, int]]]:
    connections = Connections()
    app.middlewares.append(connections.middleware)
    runner = web.AppRunner(
        app,
        access_log=None,
        shutdown_timeout=2,
        keepalive_timeout=connections.timeout,
        max_line_size=limits.MAX_LINE_BYTES,
        max_field_size=limits.MAX_LINE_BYTES,
        max_headers=limits.MAX_HEADERS,
        auto_decompress=False,  # The API does that itself, once it has checked the token.
    )
    await runner.setup()
    try:
        assert runner.server, "it has been set up"
        server = await bind(listen, partial(connections.accept, runner.server), connections.backlog)
        with closing(server):
            yield [each.getsockname()[:2] for each in server.sockets]
    finally:
        await runner.cleanup()


async def bind(listen: str, accept: Callable[[], asyncio.BaseProtocol], backlog: int = 1) -> asyncio.Server:
    host, _, port = listen.rpartition(":")
    try:
        return await asyncio.get_running_loop().create_server(accept, host.strip("[]"), int(port), backlog=backlog)
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", None) or 0
        is_of_a_socket = number > 0 and not isinstance(error, socket.gaierror)
        cause = os.strerror(number) if is_of_a_socket else "it is not an address of this machine"
        raise SetupError(f"Cannot listen on {listen}: {cause}. Change http.listen.") from None
