"""Fires the timers that need no task code, such as reminders and escalations, while the worker process cannot."""

import asyncio
from functools import partial

from handrail.runtime.base.clock import Clock
from handrail.runtime.state.takeovers import TakeoverPolicy
from handrail.runtime.worker.dispatcher import on_timer
from handrail.storage.store import Store
from handrail.storage.tables import runs
from handrail.storage.transaction import Tx

LOOK_EVERY = 1.0
FIRED_AT_ONCE = 20
"""So few that a commit which holds a reply is not kept waiting."""


async def keep_firing_timers(store: Store, clock: Clock, policy: TakeoverPolicy) -> None:
    """A worker that is well fires them on time. Each is read again as it is fired, so none fires twice."""
    while True:
        if await store.read(partial(runs.due_without_task_code, now=clock.now() - LOOK_EVERY, limit=1)):
            await store.write(partial(_fire, policy, clock.now()))
        else:
            await asyncio.sleep(LOOK_EVERY)


def _fire(policy: TakeoverPolicy, now: float, tx: Tx) -> None:
    for run in runs.due_without_task_code(tx, now, FIRED_AT_ONCE):
        on_timer(tx, run, now, policy)
