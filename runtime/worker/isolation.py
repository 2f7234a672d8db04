"""What the worker of a group of suspects does besides executing them: it lets each go once it has come to rest."""

import asyncio
from functools import partial

from handrail.runtime.state import worker_faults
from handrail.runtime.worker.active_runs import ActiveRuns
from handrail.storage.store import Store
from handrail.storage.tables import suspects

LOOK_EVERY = 0.1


async def keep_clearing(store: Store, active_runs: ActiveRuns, group_id: int) -> None:
    """A run stays while a thread of its own lives here, since no other worker could see that thread in a stop."""
    while True:
        at_rest = await store.read(partial(suspects.at_rest, group_id=group_id))
        if quiet := {run: token for run, token in at_rest.items() if not active_runs.in_flight_of(run).going()}:
            await store.write(partial(worker_faults.clear, quiet))
        await asyncio.sleep(LOOK_EVERY)
