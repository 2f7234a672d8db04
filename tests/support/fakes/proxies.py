"""Forward proxies on loopback. They take every host for 127.0.0.1, so a name like site.test needs one of them."""

import asyncio
import base64
import socket
import ssl
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
import trustme


class FakeProxy:
    """`kind` is http (RFC 9110, 9.3.6 and 11.7.1), socks5 (RFC 1928 and 1929), tls or silent.

    As `tls`, it ends TLS with `context` and passes what is inside to the port `behind`.
    """

    def __init__(self, kind, *, login=None, context=None, behind=None, forbids=False):
        self.login, self.forbids, self.hosts = login, forbids, []
        self._greet, self._context, self._behind = getattr(self, f"_{kind}"), context, behind
        self._connections = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self._context)
        self.port = self._server.sockets[0].getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections)

    async def _serve(self, reader, writer):
        self._connections.add(asyncio.current_task())
        with suppress(OSError, EOFError, asyncio.CancelledError):
            if onward := await self._greet(reader, writer):
                port, first_bytes = onward
                their_reader, their_writer = await asyncio.open_connection("127.0.0.1", port)
                their_writer.write(first_bytes)
                await asyncio.gather(_copy(reader, their_writer), _copy(their_reader, writer))
        writer.close()

    async def _http(self, reader, writer):
        if not (first := await reader.readexactly(1)).isalpha():
            return writer.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        head = first + await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode().split(" ", 2)
        if self.login and base64.b64encode(":".join(self.login).encode()) not in head:
            return writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
        if self.forbids:
            return writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        where = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.hosts.append(where.hostname)
        if method != "CONNECT":
            return where.port, head
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        return where.port, b""

    async def _socks5(self, reader, writer):
        async def counted():
            return await reader.readexactly((await reader.readexactly(1))[0])

        if await reader.readexactly(1) != b"\5":
            return None
        if (method := 2 if self.login else 0) not in await counted():
            return writer.write(b"\5\xff")
        writer.write(bytes([5, method]))
        if self.login:
            await reader.readexactly(1)
            if ((await counted()).decode(), (await counted()).decode()) != self.login:
                return writer.write(b"\1\1")
            writer.write(b"\1\0")
        is_name = (await reader.readexactly(4))[3] == 3
        self.hosts.append((await counted()).decode() if is_name else socket.inet_ntoa(await reader.readexactly(4)))
        port = int.from_bytes(await reader.readexactly(2))
        writer.write(b"\5\0\0\1" + bytes(6))
        return port, b""

    async def _tls(self, reader, writer):
        return self._behind, b""

    async def _silent(self, reader, writer):
        await reader.read()


async def _copy(reader, writer):
    try:
        while chunk := await reader.read(65536):
            writer.write(chunk)
    finally:
        writer.close()


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    """A server's context for site.test and 127.0.0.1, from a company's own authority that SSL_CERT_FILE names."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("site.test", "127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "company.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
    return context
