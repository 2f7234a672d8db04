"""Makes from the settings what executes runs, whether in a worker process or in this one."""

from collections import ChainMap
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from handrail.bot.access.people import People
from handrail.bot.access.required_roles import required_roles
from handrail.bot.service.case_task import case_tasks
from handrail.bot.service.drill_task import drill_tasks
from handrail.bot.service.temporal import temporal_client
from handrail.bot.settings.schema import Settings
from handrail.runtime.base.clock import Clock, SharedClock, SystemClock
from handrail.runtime.roles import REQUESTER
from handrail.runtime.state.takeovers import TakeoverPolicy
from handrail.runtime.state.worker_faults import WorkerId
from handrail.runtime.task import Task
from handrail.runtime.worker.dispatcher import Capacity, Dispatcher
from handrail.storage.store import Store


class Dispatching(Protocol):
    def running(self) -> AbstractAsyncContextManager[None]:
        """Advances runs until the block ends, and then pauses them."""

    def problem(self) -> str | None: ...


def dispatcher_for(
    store: Store,
    clock: Clock,
    settings: Settings,
    tasks: Mapping[str, Task],
    people: People,
    worker: WorkerId | None = None,
) -> Dispatching:
    """`worker` is given in a supervised worker process."""
    policy, capacity = takeover_policy(settings), capacity_of(settings)
    if not settings.temporal:
        return Dispatcher(store, clock, tasks, people, policy, capacity, worker.group_id if worker else None)
    temporal = temporal_client(settings.temporal, settings.folder)
    from handrail.runtime.worker.temporal.worker import Worker

    return Worker(store, clock, tasks, people, policy, capacity, temporal, worker.name if worker else None)


def capacity_of(settings: Settings) -> Capacity:
    share = settings.guests and settings.guests.runs_at_once
    return Capacity(runs=settings.limits.runs_at_once, guests=share or None, resources=settings.resources)


def takeover_policy(settings: Settings) -> TakeoverPolicy:
    takeover = settings.takeover
    return TakeoverPolicy(
        after=takeover.after_minutes and takeover.after_minutes * 60,
        remind=takeover.remind_minutes * 60,
        escalate_after=takeover.escalate_after_minutes and takeover.escalate_after_minutes * 60,
        escalate_to=takeover.escalate_to or "",
    )


def clock_for(settings: Settings) -> Clock:
    return SharedClock() if settings.temporal else SystemClock()


def people_for(settings: Settings, tasks: dict[str, Task]) -> People:
    wanted = [each.role for each in required_roles(tasks)] + [settings.agent.approver if settings.agent else None]
    wanted.append(settings.takeover.escalate_to)
    return People.of(settings, set(filter(None, wanted)) - {REQUESTER})


def with_built_in(settings: Settings, tasks: dict[str, Task]) -> Mapping[str, Task]:
    return ChainMap(tasks, drill_tasks(settings.language), case_tasks(settings.language))
