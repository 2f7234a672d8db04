"""Gets a worker's stacks. faulthandler writes them from a signal handler, so it needs no interpreter lock."""

import asyncio
import faulthandler
import os
import signal
from contextlib import suppress

ALL_THREADS, ONE_THREAD = signal.SIGUSR2, signal.SIGVTALRM
"""faulthandler lists only the newest 100 threads, so the main one, which takes a signal if it can, is asked apart."""
LOOKS, LOOK_EVERY = 20, 0.05


def dump_when_asked_or_crashing(file: int) -> None:
    faulthandler.enable(file)
    faulthandler.register(ALL_THREADS, file)
    faulthandler.register(ONE_THREAD, file, all_threads=False)


async def ask_for_dump(pid: int, file: int) -> None:
    """Returns once the worker has written its stacks to the file, or has had a second to begin."""
    os.ftruncate(file, 0)
    if await _ask(pid, file, ALL_THREADS):
        os.write(file, b"\n")
        await _ask(pid, file, ONE_THREAD)


def read_dump(file: int) -> str:
    return os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")


async def _ask(pid: int, file: int, number: int) -> bool:
    before = size = os.fstat(file).st_size
    with suppress(ProcessLookupError):
        os.kill(pid, number)
    for _ in range(LOOKS):
        await asyncio.sleep(LOOK_EVERY)
        was, size = size, os.fstat(file).st_size
        if before < size == was:
            break
    return size > before
