"""Locks on files, which die with the process that holds them."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from handrail.storage.errors import InUse

TRIES, TRY_EVERY = 25, 0.02
"""A lock is tried for half a second, since `is_held` takes it for a moment."""


@asynccontextmanager
async def hold(path: str, refusal: str, shared: bool) -> AsyncIterator[None]:
    file = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
    try:
        for _ in range(TRIES):
            if _take(file, shared):
                break
            await asyncio.sleep(TRY_EVERY)
        else:
            raise InUse(refusal)
        yield
    finally:
        _release(file)


def is_held(path: str) -> bool:
    try:
        file = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not _take(file, shared=False)
    finally:
        _release(file)


def _take(file: int, shared: bool) -> bool:
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _release(file: int) -> None:
    with suppress(OSError):  # closing alone would leave it with any process that task code has forked
        fcntl.flock(file, fcntl.LOCK_UN)
    os.close(file)
