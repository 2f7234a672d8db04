"""Messages between two processes of one service, each with its length in front. They hold only built-in types."""

import asyncio
import marshal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

HEADER = 4
READ_AT_ONCE = 65_536


def socket_pair() -> tuple[socket.socket, socket.socket]:
    """Both ends block even after `socket.setdefaulttimeout`, since a child that inherits one would not expect less."""
    for end in (pair := socket.socketpair()):
        end.setblocking(True)
    return pair


def frame(message: Any) -> bytes:
    body = marshal.dumps(message)
    return len(body).to_bytes(HEADER) + body


async def frames(reader: asyncio.StreamReader) -> AsyncIterator[Any]:
    """Yields each message until the other side has gone."""
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            yield marshal.loads(await reader.readexactly(int.from_bytes(await reader.readexactly(HEADER))))


class FrameSocket:
    """For a thread that takes turns with the other side. Both methods raise `OSError` once that side has gone."""

    def __init__(self, connected: socket.socket, on_timeout: Callable[[], None] = lambda: None) -> None:
        """`on_timeout` is called whenever the socket's timeout passes, after which the wait goes on."""
        self._socket = connected
        self._on_timeout = on_timeout

    def send(self, message: Any) -> None:
        left = memoryview(frame(message))
        while left:
            try:
                left = left[self._socket.send(left) :]
            except TimeoutError:
                self._on_timeout()

    def receive(self) -> Any:
        """It nearly always takes one system call, since each means winning back the interpreter's lock."""
        received = bytearray()
        while len(received) < HEADER + int.from_bytes(received[:HEADER]):
            try:
                if not (part := self._socket.recv(READ_AT_ONCE)):
                    raise ConnectionResetError("the other process has gone")
                received += part
            except TimeoutError:
                self._on_timeout()
        return marshal.loads(memoryview(received)[HEADER:])
