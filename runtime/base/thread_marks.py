"""Which run each thread of a worker is executing, in memory that its supervisor reads without the worker's help.

A stack names a line of a task, but several runs may be of that task. So a worker marks the event loop at each callback,
and a thread at each job. In any other process nothing is marked.
"""

import asyncio
import mmap
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeVar

T = TypeVar("T")

current_run: ContextVar[int] = ContextVar("current_run", default=0)
"""The id of the run that the current code works for, or 0."""

MOST_THREADS = 4096

# The table is an array of 64-bit numbers: two times, and then a row for each thread. The event loop's row is the first.
_PULSE_AT, _CALLBACK_AT, _FIRST_ROW = range(3)
_IDENT, _NATIVE_ID, _ROW_LENGTH = 1, 2, 3  # the id of the run comes first
TABLE_BYTES = 8 * (_FIRST_ROW + MOST_THREADS * _ROW_LENGTH)

_table: "memoryview[int] | None" = None
_free_rows: list[int] = []


@dataclass(frozen=True)
class Mark:
    run_id: int
    ident: int
    """The thread's id in a stack dump."""
    native_id: int
    """Its id in the operating system."""


@dataclass(frozen=True)
class Marks:
    loop: Mark | None = None
    threads: tuple[Mark, ...] = ()
    callback_age: float = 0
    """For how many seconds the event loop has been in its present callback, if that is a run's."""
    pulse_age: float = 0
    """For how many seconds an idle thread has been unable to run. It is long while some thread keeps the GIL."""

    def unchanged_in(self, later: "Marks") -> "Marks":
        """Leaves out the threads that have moved on, whose stacks in a dump made meanwhile may be another run's."""
        threads = tuple(mark for mark in self.threads if mark in later.threads)
        return replace(self, loop=self.loop if self.loop == later.loop else None, threads=threads)


@contextmanager
def new_table() -> Iterator[int]:
    """Gives the descriptor of an empty table for a worker to inherit. On Linux it needs no disk, which may be full."""
    with open(os.memfd_create("marks"), "wb") if hasattr(os, "memfd_create") else tempfile.TemporaryFile() as file:
        os.pwrite(file.fileno(), bytes(TABLE_BYTES), 0)
        yield file.fileno()


def start_marking(descriptor: int) -> None:
    """Marks this process's threads in that file from now on. Call it once, on the thread of the event loop."""
    global _table
    _table = table = memoryview(mmap.mmap(descriptor, TABLE_BYTES)).cast("q")
    _free_rows.extend(range(len(table) - _ROW_LENGTH, _FIRST_ROW, -_ROW_LENGTH))
    table[_FIRST_ROW + _IDENT], table[_FIRST_ROW + _NATIVE_ID] = threading.get_ident(), threading.get_native_id()
    run_callback, now = asyncio.Handle._run, time.monotonic_ns

    def run_marked(handle: Any) -> None:
        if run_id := handle._context.get(current_run):
            table[_CALLBACK_AT] = now()
            table[_FIRST_ROW] = run_id
            run_callback(handle)
            table[_FIRST_ROW] = 0
        else:
            run_callback(handle)

    def stop_marking() -> None:
        """A fork shares the table, and its threads are not the worker's."""
        global _table
        _table, asyncio.Handle._run = None, run_callback  # type: ignore[method-assign]

    asyncio.Handle._run = run_marked  # type: ignore[method-assign, assignment]
    os.register_at_fork(after_in_child=stop_marking)


def note_pulse() -> None:
    """A thread with nothing else to do calls this a few times a second, which shows that the GIL can be had."""
    if _table is not None:
        _table[_PULSE_AT] = time.monotonic_ns()


def marked(run_id: int, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Calls `fn`, with this thread marked as the run's meanwhile."""
    try:
        row = _free_rows.pop() if run_id and _free_rows else 0
    except IndexError:  # another thread has taken the last row, so this one goes unmarked
        row = 0
    if (table := _table) is None or not row:
        return fn(*args, **kwargs)
    thread = threading.current_thread()
    table[row + _IDENT], table[row + _NATIVE_ID] = thread.ident or 0, thread.native_id or 0
    table[row] = run_id
    try:
        return fn(*args, **kwargs)
    finally:
        table[row] = 0
        _free_rows.append(row)


def read_marks(descriptor: int) -> Marks:
    """Reads another process's marks, whether it is running, frozen or dead."""
    table, now = memoryview(os.pread(descriptor, TABLE_BYTES, 0)).cast("q"), time.monotonic_ns()
    loop, *threads = (Mark(*table[row : row + _ROW_LENGTH]) for row in range(_FIRST_ROW, len(table), _ROW_LENGTH))
    return Marks(
        loop=loop if loop.run_id else None,
        threads=tuple(mark for mark in threads if mark.run_id),
        callback_age=(now - table[_CALLBACK_AT]) / 1e9 if loop.run_id else 0,
        pulse_age=(now - table[_PULSE_AT]) / 1e9,
    )
