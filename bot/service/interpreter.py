"""Sets up the interpreter of a process that runs for long."""

import asyncio
import gc
import os
import resource
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

GC_THRESHOLD = 20_000
"""The garbage collector's threshold. With the default of 700, busy runs would trigger it many times a second."""
TOO_FEW_FILES, OPEN_FILES = 1024, 10_240
"""macOS starts a process with 256, fewer than the runs that may be busy at once, and allows at least 10,240."""
_STOP_SIGNALS: dict[signal.Signals, Any] = {signal.SIGTERM: signal.SIG_DFL, signal.SIGINT: signal.default_int_handler}
"""Each has the handler that Python starts with."""


def allow_more_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < TOO_FEW_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, OPEN_FILES) if hard > 0 else OPEN_FILES, hard))


def exempt_start_up_from_collection() -> None:
    """A full collection would otherwise walk every imported library, and hold up answers for tens of milliseconds."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)


def stop_on_signals() -> asyncio.Event:
    stop = asyncio.Event()
    on_stop_signals(stop.set)
    return stop


def on_stop_signals(callback: Callable[[], object]) -> None:
    for number in _STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, callback)
    _reset_signals_in_forks()


@cache
def _reset_signals_in_forks() -> None:
    """A fork, as by `multiprocessing`, would otherwise ignore its own SIGTERM and pass it to our event loop."""
    forking = threading.local()

    def block() -> None:  # the signal may come before the child has had its first turn
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def reset() -> None:
        signal.set_wakeup_fd(-1)
        for number, handler in _STOP_SIGNALS.items():
            signal.signal(number, handler)
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=reset)
