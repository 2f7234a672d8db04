"""A transport for httpx or httpx2 that keeps the shared rules for proxies and certificates."""

import asyncio
import ssl
from types import ModuleType
from typing import Any, Self

from handrail.network import proxies
from handrail.network.certificates import ssl_context
from handrail.network.diagnosis import diagnose
from handrail.network.errors import NetworkError
from handrail.network.proxies import Proxies, Proxy

MOST_CONNECTIONS = 1000


def transport(library: ModuleType) -> Any:
    """A request that a proxy or a certificate stops raises a `ConnectError` with a `NetworkError` behind it.

    `library` is httpx, which Telegram's SDK uses, or httpx2, which the models' and MCP's SDKs use.
    """
    return _Transport(library)


class _Transport:
    def __init__(self, library: ModuleType) -> None:
        self._library = library
        self._proxies = Proxies()
        self._routes: dict[tuple[Proxy | None, bool], Any] = {}

    async def handle_async_request(self, request: Any) -> Any:
        proxy, is_sent = None, False

        async def trace(event: str, details: dict[str, Any]) -> None:
            nonlocal is_sent
            if event.endswith("send_request_headers.started") and details["request"].method != b"CONNECT":
                is_sent = True
                connecting.reschedule(None)

        request.extensions = {**request.extensions, "trace": trace}
        try:
            proxy = self._proxies.for_url(str(request.url))
            # The libraries' own limit leaves out the talk with the proxy, and for SOCKS there is none at all.
            async with asyncio.timeout(proxies.CONNECT_TIMEOUT if proxy else None) as connecting:
                response = await self._route(proxy, request.url.scheme == "https").handle_async_request(request)
            if proxy and response.status_code == 407:
                await response.aclose()
                raise proxy.refuses_login()
        except NetworkError as error:
            raise self._library.ConnectError(str(error)) from error
        except Exception as error:
            if not is_sent and (named := diagnose(error, request.url.host, proxy)):
                raise self._library.ConnectError(str(named)) from named
            raise
        return response

    async def aclose(self) -> None:
        while self._routes:
            await self._routes.popitem()[1].aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _route(self, proxy: Proxy | None, is_secure: bool) -> Any:
        if (key := (proxy, is_secure)) not in self._routes:
            to_proxy = ssl_context() if proxy and proxy.scheme == "https" else None
            self._routes[key] = self._library.AsyncHTTPTransport(
                verify=ssl_context() if is_secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                proxy=proxy and self._library.Proxy(proxy.url, auth=proxy.login, ssl_context=to_proxy),
                limits=self._library.Limits(max_connections=MOST_CONNECTIONS),
            )
        return self._routes[key]
