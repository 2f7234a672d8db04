"""Locks beside the database file. The operating system drops one when its process dies."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from handrail.storage.errors import InUse, StorageError

PROBE_ALLOWANCE = 0.5
"""How long to wait for a lock, since `is_held` takes it for a moment."""


@asynccontextmanager
async def hold(database: Path, purpose: str, *, refusal: str) -> AsyncIterator[None]:
    lock = _lock(database, purpose)
    try:
        await asyncio.to_thread(lock.acquire, timeout=PROBE_ALLOWANCE)
    except Timeout:
        raise InUse(refusal) from None
    except OSError as error:
        raise StorageError(f"Cannot lock the database {database}: {error}. Its folder must be writable.") from error
    try:
        yield
    finally:
        lock.release()


def is_held(database: Path, purpose: str) -> bool:
    try:
        with _lock(database, purpose).acquire(blocking=False):
            return False
    except Timeout:
        return True


def _lock(database: Path, purpose: str) -> FileLock:
    return FileLock(f"{database.resolve()}.{purpose}.lock", thread_local=False, fallback_to_soft=False)
