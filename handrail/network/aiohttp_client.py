"""An aiohttp session that keeps the shared rules for proxies and certificates."""

import asyncio
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from handrail.network import proxies
from handrail.network.certificates import ssl_context
from handrail.network.diagnosis import diagnose
from handrail.network.errors import NetworkError
from handrail.network.proxies import Proxies, Proxy


def client_session(*, either_scheme: bool = False, is_internal: bool = False, **options: Any) -> aiohttp.ClientSession:
    """A request that a proxy or a certificate stops raises a `ClientError` with a `NetworkError` behind it."""
    connector = _Connector(Proxies(either_scheme=either_scheme, is_internal=is_internal))
    return aiohttp.ClientSession(connector=connector, middlewares=[connector.name_refused_login], **options)


class _Connector(aiohttp.BaseConnector):
    """Chooses for each request, since one session reaches several hosts and NO_PROXY may name only some."""

    def __init__(self, known: Proxies) -> None:
        super().__init__()
        self._proxies = known
        self._routes: dict[tuple[Proxy | None, bool], aiohttp.TCPConnector] = {}

    async def connect(self, req: aiohttp.ClientRequest, traces: Any, timeout: aiohttp.ClientTimeout) -> Connection:
        proxy = None
        try:
            proxy = self._proxies.for_url(str(req.url))
            req.update_proxy(None, None, None)  # `trust_env`, which a caller may want for .netrc, sets one too
            if proxy and proxy.scheme != "socks5":
                login = {"Proxy-Authorization": aiohttp.encode_basic_auth(*proxy.login)} if proxy.login else {}
                req.update_proxy(URL(proxy.url), None, login)
                req.headers.update({} if req.is_ssl() else login)  # with no tunnel, the proxy reads the request itself
            async with asyncio.timeout(proxies.CONNECT_TIMEOUT if proxy else None):
                return await self._route(proxy, req.is_ssl()).connect(req, traces, timeout)
        except Exception as error:
            if named := error if isinstance(error, NetworkError) else diagnose(error, req.host, proxy):
                raise aiohttp.ClientConnectionError(str(named)) from named
            raise

    async def name_refused_login(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        response = await send(request)
        if response.status == 407 and (proxy := self._proxies.for_url(str(request.url))):
            response.close()
            raise aiohttp.ClientConnectionError(str(named := proxy.refuses_login())) from named
        return response

    async def close(self, *, abort_ssl: bool = False) -> None:
        await asyncio.gather(super().close(abort_ssl=abort_ssl), *(route.close() for route in self._routes.values()))

    def _route(self, proxy: Proxy | None, is_secure: bool) -> aiohttp.TCPConnector:
        if self.closed:
            raise aiohttp.ClientConnectionError("The session is closed.")
        if (key := (proxy, is_secure)) not in self._routes:
            context = ssl_context() if is_secure or (proxy and proxy.scheme == "https") else True
            if proxy and proxy.scheme == "socks5":
                from aiohttp_socks import ProxyConnector

                user, password = proxy.login or (None, None)
                self._routes[key] = ProxyConnector(
                    host=proxy.host, port=proxy.port, username=user, password=password, rdns=True, ssl=context
                )
            else:
                self._routes[key] = aiohttp.TCPConnector(ssl=context)
        return self._routes[key]
