"""A database's runs are advanced by one service, or else by workers that Temporal dispatches to."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from handrail.storage.errors import InUse
from handrail.storage.store import Store

SERVE_LOCK = "serve"
WORK_LOCK = "work"
"""A service's worker processes share it, so that the next service can tell when the last of them has died."""
SUPERVISE_LOCK = "supervise"
RUNS_AT_ONCE = 500
WORKERS_DIE_WITHIN = 30.0
LOOK_EVERY = 0.05


@asynccontextmanager
async def sole_server(store: Store) -> AsyncIterator[asyncio.Event]:
    """Raises `InUse` if another process is advancing this database's runs."""
    refusal = (
        f"Another Handrail process is already serving {store.database}, and two would run the same steps. "
        "Stop that one first, or set `database` to another."
    )
    async with store.database.hold(SERVE_LOCK, refusal=refusal) as lost:
        await until_no_worker_lives(store)
        yield lost


def worker_process(store: Store) -> AbstractAsyncContextManager[asyncio.Event]:
    return store.database.hold(WORK_LOCK, refusal=f"The workers' lock on {store.database} is taken.", shared=True)


async def until_no_worker_lives(store: Store) -> None:
    """A worker dies a moment after its parent, and until then it may still be acting."""
    began = time.monotonic()
    while await asyncio.to_thread(store.database.is_held, WORK_LOCK):
        if time.monotonic() - began > WORKERS_DIE_WITHIN:
            raise InUse(
                f"A worker process of an earlier service is still using {store.database}, and may still be acting. "
                "End it first. `pgrep -f handrail.bot.service.worker` finds it."
            )
        await asyncio.sleep(LOOK_EVERY)


def one_of_the_workers(store: Store) -> AbstractAsyncContextManager[asyncio.Event]:
    refusal = f"A Handrail process with no [temporal] is serving {store.database}. Stop that one first."
    return store.database.hold(SERVE_LOCK, refusal=refusal, shared=True)


def is_served(store: Store) -> bool:
    return store.database.is_held(SERVE_LOCK)


def supervising(store: Store, *, is_one_of_many: bool) -> AbstractAsyncContextManager[asyncio.Event]:
    """A process holds this while it runs task code in worker processes, which it can end."""
    refusal = f"Another Handrail process is already supervising the workers of {store.database}."
    return store.database.hold(SUPERVISE_LOCK, refusal=refusal, shared=is_one_of_many)


async def can_force_stops(store: Store) -> bool:
    return await asyncio.to_thread(store.database.is_held, SUPERVISE_LOCK)
