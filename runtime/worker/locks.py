"""A database's runs are advanced by one process, or else by workers that Temporal dispatches to."""

import asyncio
from contextlib import AbstractAsyncContextManager

from handrail.storage.store import Store

SERVE_LOCK = "serve"
RUNS_AT_ONCE = 500


def sole_server(store: Store) -> AbstractAsyncContextManager[asyncio.Event]:
    """Raises `InUse` if another process is advancing this database's runs."""
    refusal = (
        f"Another Handrail process is already serving {store.database}, and two would run the same steps. "
        "Stop that one first, or set `database` to another."
    )
    return store.database.hold(SERVE_LOCK, refusal=refusal)


def one_of_the_workers(store: Store) -> AbstractAsyncContextManager[asyncio.Event]:
    refusal = f"A Handrail process with no [temporal] is serving {store.database}. Stop that one first."
    return store.database.hold(SERVE_LOCK, refusal=refusal, shared=True)


def is_served(store: Store) -> bool:
    return store.database.is_held(SERVE_LOCK)
