from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from handrail.runtime.clock import Clock, SystemClock
from handrail.runtime.dispatch import Dispatcher, sole_server
from handrail.runtime.roles import Roles, Unrestricted
from handrail.runtime.runtime import Runtime
from handrail.runtime.task import Task
from handrail.storage.store import Store

TaskFunction = TypeVar("TaskFunction", bound=Callable[..., Awaitable[Any]])


class App:
    """A set of tasks."""

    def __init__(self) -> None:
        self._tasks: dict[str, Task] = {}

    def task(self, goal: str, *, started_by: str | None = None) -> Callable[[TaskFunction], TaskFunction]:
        """Register an async function as a task, under its own name.

        `goal` is a format string over the inputs. `started_by` is the role that may start it; by default, any.
        """
        if not isinstance(goal, str):
            raise TypeError('A task needs a goal: @app.task("Refund {amount} on order {order}").')

        def register(fn: TaskFunction) -> TaskFunction:
            if fn.__name__ in self._tasks:
                raise ValueError(f"There are two tasks named {fn.__name__}. Rename one.")
            self._tasks[fn.__name__] = Task(fn, goal, started_by)
            return fn

        return register

    @asynccontextmanager
    async def open(
        self, database: str | PathLike[str], *, clock: Clock | None = None, roles: Roles | None = None
    ) -> AsyncIterator[Runtime]:
        """Run these tasks without any chat. Unfinished runs carry on, and leaving the block pauses them cleanly."""
        clock = clock or SystemClock()
        async with (
            Store.open(Path(database)) as store,
            sole_server(store),
            Dispatcher(store, clock, self._tasks).running(),
        ):
            yield Runtime(store, clock, self._tasks, roles or Unrestricted())


def tasks_of(app: App) -> dict[str, Task]:
    return app._tasks
