"""`App`, on which tasks are registered, and which can run them without any chat."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from os import PathLike
from typing import Any, TypeVar

from handrail.runtime.base.clock import Clock, SystemClock
from handrail.runtime.budget import Budget
from handrail.runtime.roles import Roles, Unrestricted
from handrail.runtime.runtime import Runtime
from handrail.runtime.schedule import Schedule
from handrail.runtime.schedules.scheduler import Scheduler
from handrail.runtime.task import Lines, Task, advice_of, default_of
from handrail.runtime.worker.dispatcher import Capacity, Dispatcher
from handrail.runtime.worker.locks import RUNS_AT_ONCE, sole_server
from handrail.storage.store import Store

TaskFunction = TypeVar("TaskFunction", bound=Callable[..., Awaitable[Any]])


class App:
    """A set of tasks."""

    def __init__(self) -> None:
        self._tasks: dict[str, Task] = {}

    def task(
        self,
        goal: str,
        *,
        started_by: str | None = None,
        unique: str | None = None,
        budget: Budget | None = None,
        version: str | int | None = None,
        default: bool = False,
        guests: bool = False,
        schedule: Schedule | None = None,
        risks: Lines = (),
        options: Lines = (),
        forbidden: Lines = (),
    ) -> Callable[[TaskFunction], TaskFunction]:
        """Register an async function as a task, under its own name.

        `goal` is a format string over the inputs. So is `unique`: while a run with that value is unfinished, a second
        start gives the first. `started_by` is the role that may start it; by default, any. A run that began under
        another `version` blocks until an operator accepts the new one. The `default` task is given any text that
        is no command, as its first input. With `guests`, people who have no role may start it too, where the settings
        let them in. `risks`, `options` and `forbidden` are added to the package that operators get at a takeover.
        """
        if unique is not None and not isinstance(unique, str):
            raise TypeError('unique must be a format string over the inputs, such as unique="{order}".')
        if budget is not None and not isinstance(budget, Budget):
            raise TypeError("budget must be a Budget, such as budget=Budget(steps=100, deadline=3600).")
        if schedule is not None and not isinstance(schedule, Schedule):
            raise TypeError('schedule must be a Schedule, such as schedule=Schedule("0 9 * * *", tz="Europe/Berlin").')
        if not isinstance(guests, bool):
            raise TypeError("guests must be True or False. The settings say on which platforms guests are let in.")
        if not isinstance(goal, str):
            raise TypeError('A task needs a goal: @app.task("Refund {amount} on order {order}").')

        def register(fn: TaskFunction) -> TaskFunction:
            if fn.__name__ in self._tasks:
                raise ValueError(f"There are two tasks named {fn.__name__}. Rename one.")
            if default and (first := default_of(self._tasks)):
                raise ValueError(f"{first.name} and {fn.__name__} both have default=True. Only one can take free text.")
            self._tasks[fn.__name__] = Task(
                fn,
                goal,
                started_by=started_by,
                unique=unique,
                budget=budget or Budget(),
                version="" if version is None else str(version),
                default=default,
                guests=guests,
                schedule=schedule,
                advice=advice_of(risks=risks, options=options, forbidden=forbidden),
            )
            return fn

        return register

    @asynccontextmanager
    async def open(
        self,
        database: str | PathLike[str],
        *,
        clock: Clock | None = None,
        roles: Roles | None = None,
        resources: Mapping[str, int] | None = None,
        runs_at_once: int = RUNS_AT_ONCE,
    ) -> AsyncIterator[Runtime]:
        """Run these tasks without any chat. Unfinished runs carry on, and leaving the block pauses them cleanly.

        `database` is a file, or a `postgresql://` URL.

        `resources` gives capacities above one. Runs beyond `runs_at_once` stay queued until another waits or ends.
        """
        clock, roles = clock or SystemClock(), roles or Unrestricted()
        if not (callable(getattr(clock, "now", None)) and callable(getattr(clock, "sleep", None))):
            raise TypeError("clock must have now(), which gives Unix time, and async sleep(seconds).")
        capacity = Capacity(runs=runs_at_once, resources=resources or {})
        async with (
            Store.open(database) as store,
            sole_server(store),
            (dispatcher := Dispatcher(store, clock, self._tasks, roles, capacity=capacity)).running(),
            Scheduler(store, clock, self._tasks, lambda _: None).running(),
        ):
            yield Runtime(store, clock, self._tasks, roles, dispatcher)


def tasks_of(app: App) -> dict[str, Task]:
    return app._tasks
