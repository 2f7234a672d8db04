"""Hooks that show the runtime what task code schedules. The loop may be a host program's, so each hook is undone."""

import asyncio
import traceback
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from contextvars import Context, ContextVar
from typing import Any, Protocol

from handrail.runtime.base.interrupts import comes_from_a_signal
from handrail.runtime.base.threads import TrackedExecutor, on_thread


class TaskOwner(Protocol):
    has_scheduled: bool

    def create_task(self, coroutine: Coroutine[Any, Any, Any], **options: Any) -> asyncio.Task[Any]: ...


task_owner: ContextVar[TaskOwner | None] = ContextVar("task_owner", default=None)
"""The owner of new asyncio tasks. It is set in task code, and not in the functions that are given to calls."""
agent_of: ContextVar[asyncio.Task[Any] | None] = ContextVar("agent_of", default=None)
"""Inside an agent's code, the branch that awaits that agent."""

OnExit = Callable[[BaseException, object], None]
on_exit: ContextVar[OnExit | None] = ContextVar("on_exit", default=None)
"""In all of a run's code, what is told of a `SystemExit` or `KeyboardInterrupt`, and of the asyncio task it ended."""


class _SharedHook:
    """A hook that stays on a loop for as long as any user needs it, whatever the order in which they leave."""

    def __init__(self, install: Callable[[Any], Callable[[], object]]) -> None:
        """`install` puts the hook on a loop, and returns the function that removes it."""
        self._install = install
        self._users: Counter[asyncio.AbstractEventLoop] = Counter()
        self._undo: dict[asyncio.AbstractEventLoop, Callable[[], object]] = {}

    def acquire(self, loop: asyncio.AbstractEventLoop) -> None:
        if loop not in self._users:
            self._undo[loop] = self._install(loop)
        self._users[loop] += 1

    def release(self, loop: asyncio.AbstractEventLoop) -> None:
        self._users[loop] -= 1
        if not self._users[loop]:
            del self._users[loop]
            self._undo.pop(loop)()


def _override(loop: Any, name: str, method: Callable[..., Any]) -> Callable[[], object]:
    earlier = vars(loop).get(name)
    setattr(loop, name, method)
    return lambda: setattr(loop, name, earlier) if earlier else delattr(loop, name)


def _watch_callbacks(loop: Any) -> Callable[[], object]:
    schedule = loop.call_soon

    def call_soon(callback: Callable[..., object], *args: Any, context: Context | None = None) -> Any:
        if owner := task_owner.get() if context is None else context.get(task_owner):
            owner.has_scheduled = True
        return schedule(callback, *args, context=context)

    return _override(loop, "call_soon", call_soon)


def _contain_exits(loop: Any, undo: ExitStack) -> None:
    """Keeps an exit in a run's code from ending the event loop, which asyncio lets any task or callback do.

    One `try` around each turn of the loop covers them all. The callbacks that the turn had left run in the next.
    """
    run_once = getattr(loop, "_run_once", None)
    if run_once is None:  # the loop is not asyncio's own
        return

    def run_once_contained() -> None:
        try:
            run_once()
        except (SystemExit, KeyboardInterrupt) as error:
            callers = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
            handle: Any = next((each for each in callers if isinstance(each, asyncio.Handle)), None)
            if not (handle and (exited := handle._context.get(on_exit))) or comes_from_a_signal(error):
                raise
            task = getattr(handle._callback, "__self__", None)
            task = task if isinstance(task, asyncio.Task) else None
            loop._ready.appendleft(asyncio.Handle(exited, (error, task), loop, handle._context))  # before it goes on

    undo.callback(_override(loop, "_run_once", run_once_contained))


def _follow_task_code(loop: Any) -> Callable[[], object]:
    theirs, in_executor, executor = loop.get_task_factory(), loop.run_in_executor, TrackedExecutor(None, "asyncio")

    def create_task(loop: Any, coroutine: Any, **options: Any) -> Any:
        if (owner := task_owner.get()) and not agent_of.get():
            return owner.create_task(coroutine, loop=loop, **options)
        return theirs(loop, coroutine, **options) if theirs else asyncio.Task(coroutine, loop=loop, **options)

    def run_in_executor(chosen: Executor | None, fn: Callable[..., Any], *args: Any) -> Any:
        """A thread of `asyncio.to_thread` goes on when its caller is cancelled, so its run must know of it."""
        return in_executor(chosen or (executor if on_thread.get() else None), fn, *args)

    _contain_exits(loop, undo := ExitStack())
    undo.callback(executor.shutdown, wait=False)
    undo.callback(_override(loop, "run_in_executor", run_in_executor))
    undo.callback(lambda: loop.get_task_factory() is create_task and loop.set_task_factory(theirs))
    loop.set_task_factory(create_task)
    return undo.close


_task_code = _SharedHook(_follow_task_code)
callback_hook = _SharedHook(_watch_callbacks)
"""While this is on a loop, each task owner's `has_scheduled` is set when one of its callbacks is queued."""


@contextmanager
def following_task_code() -> Iterator[None]:
    """In this block, the tasks and threads that task code starts are known to its run, and no exit ends the loop."""
    _task_code.acquire(loop := asyncio.get_running_loop())
    try:
        yield
    finally:
        _task_code.release(loop)
