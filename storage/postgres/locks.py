"""Advisory locks, each on a connection that the server ends if its process falls silent."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import psycopg

from handrail.storage.errors import InUse
from handrail.storage.postgres.session import Session, unreachable

log = logging.getLogger(__name__)

SILENCE_SECONDS, PING_SECONDS = 5, 1.0
PATIENCE = "500ms"
"""How long to wait for a lock, since a process that has just been killed may still have its session."""


def key_of(purpose: str) -> int:
    return int.from_bytes(hashlib.sha256(f"handrail {purpose}".encode()).digest()[:4]) >> 1


def is_held(session: Session, purpose: str) -> bool:
    here = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    held = f"SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND granted AND {here} AND classid = 0 AND objid = ?"
    return bool(session.execute(held, [key_of(purpose)]).rows)


@asynccontextmanager
async def hold(conninfo: str, purpose: str, refusal: str, shared: bool, retake: bool) -> AsyncIterator[asyncio.Event]:
    async def take() -> psycopg.AsyncConnection[Any]:
        connection = await psycopg.AsyncConnection.connect(conninfo, autocommit=True)
        try:
            await connection.execute(
                f"SET idle_session_timeout = '{SILENCE_SECONDS}s'; SET lock_timeout = '{PATIENCE}'"
            )
            await connection.execute(f"SELECT pg_advisory_lock{'_shared' * shared}({key_of(purpose)})")
        except BaseException:
            await connection.close()
            raise
        return connection

    connection: psycopg.AsyncConnection[Any]

    async def keep() -> None:
        nonlocal connection
        while True:
            await asyncio.sleep(PING_SECONDS)
            with suppress(psycopg.Error):
                await connection.execute("SELECT 1")
                continue
            await connection.close()
            if not retake:
                return lost.set()
            try:
                connection = await take()
            except psycopg.errors.LockNotAvailable:
                log.warning("Another process has taken the lock %r while this one was cut off", purpose)
                return lost.set()
            except psycopg.Error:
                continue

    try:
        connection, lost = await take(), asyncio.Event()
    except psycopg.errors.LockNotAvailable:
        raise InUse(refusal) from None
    except psycopg.Error as error:
        raise unreachable(error) from None
    keeping = asyncio.create_task(keep())
    keeping.add_done_callback(partial(_lose_if_it_died, purpose, lost))
    try:
        yield lost
    finally:
        keeping.cancel()
        await asyncio.wait([keeping])
        await connection.close()


def _lose_if_it_died(purpose: str, lost: asyncio.Event, keeping: asyncio.Task[None]) -> None:
    if not keeping.cancelled() and (error := keeping.exception()):
        log.error("The lock %r is no longer being kept", purpose, exc_info=error)
        lost.set()
