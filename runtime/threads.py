"""Daemon threads, as many as are needed. An executor would queue steps behind each other, and hold up the exit."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Jobs = SimpleQueue[Callable[[], None]]

IDLE_SECONDS = 10

_idle: dict[Jobs, None] = {}
"""Starting a thread makes the event loop wait for it, so a finished one stays for the next call."""


def in_thread(fn: Callable[..., T], *args: Any) -> asyncio.Future[T]:
    """Cancelling the future does not stop `fn`."""
    loop, context = asyncio.get_running_loop(), copy_context()
    future: asyncio.Future[T] = loop.create_future()

    def settle(how: Callable[[Any], None], outcome: Any) -> None:
        if not future.done():
            how(outcome)

    def job() -> None:
        outcome: tuple[Callable[[Any], None], Any]
        try:
            outcome = future.set_result, context.run(fn, *args)
        except StopIteration:  # a future cannot carry it
            outcome = future.set_exception, RuntimeError("it raised StopIteration")
        except BaseException as error:
            outcome = future.set_exception, error
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(settle, *outcome)

    try:
        jobs, _ = _idle.popitem()
    except KeyError:
        jobs = SimpleQueue()
        threading.Thread(target=_work, args=(jobs,), daemon=True).start()
    jobs.put(job)
    return future


def _work(jobs: Jobs) -> None:
    while True:
        try:
            jobs.get(timeout=IDLE_SECONDS)()
            _idle[jobs] = None
        except Empty:
            with suppress(KeyError):  # it has just been taken, and a job is on its way
                del _idle[jobs]
                return
