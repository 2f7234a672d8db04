"""Sets up the interpreter of a process that runs for long."""

import asyncio
import gc
import resource
import signal
from contextlib import suppress

GC_THRESHOLD = 20_000
"""The garbage collector's threshold. With the default of 700, busy runs would trigger it many times a second."""
TOO_FEW_FILES, OPEN_FILES = 1024, 10_240
"""macOS starts a process with 256, fewer than the runs that may be busy at once, and allows at least 10,240."""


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
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
