"""Gives an MCP server's transport the proxies and certificates that every other connection has."""

import os
from copy import copy
from typing import Any

import httpx2
from fastmcp.client.transports import SSETransport, StreamableHttpTransport

from handrail.network import certificates, httpx_client, proxies

_INHERITED = (*proxies.VARIABLES, *certificates.VARIABLES, "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def network_variables() -> dict[str, str]:
    """The SDK gives a server's process few of our variables. Without these, `uvx` and `npx` could fetch nothing."""
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def with_shared_client(transport: Any) -> Any:
    """An HTTP transport whose author has chosen its client or its certificates is left as it is."""
    is_http = isinstance(transport, StreamableHttpTransport | SSETransport)
    if is_http and transport.httpx_client_factory is None and transport.verify is None:
        transport = copy(transport)
        transport.httpx_client_factory = _client
    return transport


def _client(**options: Any) -> httpx2.AsyncClient:
    options["timeout"] = options.get("timeout") or httpx2.Timeout(30, read=300)  # the SDK's own default
    return httpx2.AsyncClient(**options, transport=httpx_client.transport(httpx2))
