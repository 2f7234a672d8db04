"""Gets a worker's stacks. faulthandler writes them from a signal handler, so it needs no interpreter lock."""

import asyncio
import faulthandler
import os
import signal
from contextlib import suppress

ALL_THREADS, ONE_THREAD = signal.SIGUSR2, signal.SIGVTALRM
"""faulthandler lists only the newest 100 threads, so the main one, which takes a signal if it can, is asked apart."""
LOOKS, LOOK_EVERY = 20, 0.1
KEPT_BYTES = 4_000_000


def dump_when_asked_or_crashing(file: int) -> None:
    faulthandler.enable(file)
    faulthandler.register(ALL_THREADS, file)
    faulthandler.register(ONE_THREAD, file, all_threads=False)
    os.register_at_fork(after_in_child=faulthandler.disable)  # or a fork's crash would later be read as the worker's


class StackDump(asyncio.Protocol):
    """The parent's end of the socket to which faulthandler writes. A file would fail on a full or read-only disk."""

    def __init__(self) -> None:
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._received = bytearray()

    @property
    def text(self) -> str:
        return self._received.decode(errors="replace")

    def data_received(self, data: bytes) -> None:
        self._received += data
        del self._received[:-KEPT_BYTES]

    def connection_lost(self, exc: Exception | None) -> None:
        self.ended.set_result(None)

    async def ask(self, pid: int) -> None:
        """Returns once the worker has written its stacks, or has had two seconds to begin."""
        self._received.clear()
        if await self._answers(pid, ALL_THREADS):
            self._received += b"\n"
            await self._answers(pid, ONE_THREAD)

    async def _answers(self, pid: int, number: int) -> bool:
        before = size = len(self._received)
        with suppress(ProcessLookupError):
            os.kill(pid, number)
        for _ in range(LOOKS):
            await asyncio.sleep(LOOK_EVERY)
            was, size = size, len(self._received)
            if before < size == was or self.ended.done():
                break
        return size > before and not self.ended.done()
