"""Bounds the HTTP server's connections, so that idle and half-sent ones cannot use up the process's files."""

import asyncio
import resource

from aiohttp import web
from aiohttp.typedefs import Handler

from handrail.bot.web.limits import MAX_CONNECTIONS, REQUEST_TIMEOUT


class Connections:
    def __init__(self) -> None:
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._limit = min(files // 2, MAX_CONNECTIONS) if files > 0 else MAX_CONNECTIONS
        self.timeout = REQUEST_TIMEOUT
        self.backlog = min(self._limit // 4, 128)
        """This many connections are accepted at a time, before any can be dropped."""
        self._requests: dict[asyncio.BaseProtocol, web.Request] = {}

    def accept(self, server: web.Server) -> asyncio.BaseProtocol:
        """At the limit, drop the oldest connections that have not sent a complete request."""
        connections = [each for each in server.connections if each.transport and not each.transport.is_closing()]
        if (excess := len(connections) + 1 - self._limit) > 0:
            spare = [each for each in connections if not self._is_being_answered(each)][:excess]
            for connection in spare:
                _drop(connection.transport)
            if not spare:
                return _Refusal()
        return server()

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        deadline = asyncio.get_running_loop().call_later(self.timeout, _drop_if_incomplete, request)
        self._requests[request.protocol] = request
        try:
            return await handler(request)
        except ConnectionError:
            if request.transport:
                raise
            return web.Response(status=408)  # nobody is left to read it, and aiohttp would log a traceback
        finally:
            deadline.cancel()
            del self._requests[request.protocol]

    def _is_being_answered(self, connection: asyncio.BaseProtocol) -> bool:
        return connection in self._requests and self._requests[connection].content.is_eof()


class _Refusal(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


def _drop_if_incomplete(request: web.Request) -> None:
    if not request.content.is_eof():
        _drop(request.transport)


def _drop(transport: asyncio.Transport | None) -> None:
    if transport:
        transport.abort()
