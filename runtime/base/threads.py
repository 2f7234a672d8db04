"""Daemon threads, as many as are needed. An executor would queue steps behind each other, and hold up the exit."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from handrail.runtime.base.thread_marks import current_run, marked

T = TypeVar("T")
Jobs = SimpleQueue[Callable[[], None]]

Ended = Callable[[], None]

IDLE_SECONDS = 10

on_thread: ContextVar[Callable[[], Ended] | None] = ContextVar("on_thread", default=None)
"""Called when work is given to a thread. It returns the function to call when that work ends, awaited or not."""

_idle: dict[Jobs, None] = {}
"""The queues of idle threads. Starting a thread stalls the event loop, so a finished one stays for the next call."""


class _Returns:
    """Outcomes on their way back to one event loop. Waking it once for many spares a system call each."""

    def __init__(self) -> None:
        self._outcomes: deque[tuple[asyncio.Future[Any], Ended | None, Any, BaseException | None]] = deque()
        self._loop_is_woken = False

    def put(self, future: asyncio.Future[Any], ended: Ended | None, result: Any, error: BaseException | None) -> None:
        self._outcomes.append((future, ended, result, error))
        if not self._loop_is_woken:
            self._loop_is_woken = True
            with suppress(RuntimeError):  # the loop has closed
                future.get_loop().call_soon_threadsafe(self._settle)

    def _settle(self) -> None:
        self._loop_is_woken = False
        while self._outcomes:
            future, ended, result, error = self._outcomes.popleft()
            if ended:
                ended()
            if future.done():
                continue
            if error is not None:
                future.set_exception(error)
            else:
                future.set_result(result)


_returns: WeakKeyDictionary[asyncio.AbstractEventLoop, _Returns] = WeakKeyDictionary()


def in_thread(fn: Callable[..., T], *args: Any) -> asyncio.Future[T]:
    """Runs `fn` in a daemon thread. Cancelling the returned future does not stop it."""
    loop, context, run_id = asyncio.get_running_loop(), copy_context(), current_run.get()
    future: asyncio.Future[T] = loop.create_future()
    returns = _returns.get(loop) or _returns.setdefault(loop, _Returns())
    ended = note() if (note := on_thread.get()) else None

    def job(future: asyncio.Future[T]) -> None:
        nonlocal context, ended
        try:
            returns.put(future, ended, context.run(marked, run_id, fn, *args), None)
        except StopIteration:  # a future cannot carry it
            returns.put(future, ended, None, RuntimeError("it raised StopIteration"))
        except BaseException as error:
            returns.put(future, ended, None, error)
        del future, context, ended  # these lead to the error, whose traceback leads back to this frame

    try:
        jobs, _ = _idle.popitem()
    except KeyError:
        jobs = SimpleQueue()
        threading.Thread(target=_work, args=(jobs,), daemon=True).start()
    jobs.put(partial(job, future))
    return future


class TrackedExecutor(ThreadPoolExecutor):
    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = super().submit(marked, current_run.get(), fn, *args, **kwargs)
        if note := on_thread.get():
            loop, ended = asyncio.get_running_loop(), note()

            def report(_: Future[T]) -> None:
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(ended)

            future.add_done_callback(report)
        return future


def _work(jobs: Jobs) -> None:
    while True:
        try:
            jobs.get(timeout=IDLE_SECONDS)()
            _idle[jobs] = None
        except Empty:
            with suppress(KeyError):  # this thread has just been taken, and a job is on its way
                del _idle[jobs]
                return
