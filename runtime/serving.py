"""One process at a time advances a database's runs."""

from contextlib import AbstractAsyncContextManager

from handrail.storage import lock
from handrail.storage.store import Store

SERVE_LOCK = "serve"
RUNS_AT_ONCE = 500


def sole_server(store: Store) -> AbstractAsyncContextManager[None]:
    """Raises `InUse` if another process is advancing this database's runs."""
    refusal = (
        f"Another Handrail process is already serving {store.path}, and two would run the same steps. "
        "Stop that one first, or set `database` to another file."
    )
    return lock.hold(store.path, SERVE_LOCK, refusal=refusal)


def is_served(store: Store) -> bool:
    return lock.is_held(store.path, SERVE_LOCK)
