"""Bounds the HTTP server's connections, so that idle and half-sent ones cannot use up the process's files."""

import asyncio
import resource

from aiohttp import web
from aiohttp.typedefs import Handler

PATIENCE = 20.0
"""Seconds for a request's headers, as many again for its body, and as many between requests."""
MOST_CONNECTIONS = 4096


class Connections:
    def __init__(self) -> None:
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._most = min(files // 2, MOST_CONNECTIONS) if files > 0 else MOST_CONNECTIONS
        self.patience = PATIENCE
        self.backlog = min(self._most // 4, 128)
        """As many are accepted at a time, before any can be dropped."""
        self._requests: dict[asyncio.BaseProtocol, web.Request] = {}

    def accept(self, server: web.Server) -> asyncio.BaseProtocol:
        """At the limit, those that have been open longest without a whole request make room."""
        connections = [each for each in server.connections if each.transport and not each.transport.is_closing()]
        if (excess := len(connections) + 1 - self._most) > 0:
            spare = [each for each in connections if not self._is_being_answered(each)][:excess]
            for connection in spare:
                _drop(connection.transport)
            if not spare:
                return _Refusal()
        return server()

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        deadline = asyncio.get_running_loop().call_later(self.patience, _drop_unless_whole, request)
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


def _drop_unless_whole(request: web.Request) -> None:
    if not request.content.is_eof():
        _drop(request.transport)


def _drop(transport: asyncio.Transport | None) -> None:
    if transport:
        transport.abort()
