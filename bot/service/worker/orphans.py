"""Reaps what a dead worker leaves, when this process is the first of a container and so inherits it."""

import asyncio
import os
from collections.abc import Callable, Collection
from contextlib import suppress

LOOK_EVERY = 1.0


def inherits_orphans() -> bool:
    return os.getpid() == 1


async def keep_reaping(workers: Callable[[], Collection[int]]) -> None:
    """It leaves the workers themselves, whose exit codes are wanted."""
    while True:
        with suppress(ChildProcessError):
            while (
                dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            ) and dead.si_pid not in workers():
                os.waitpid(dead.si_pid, 0)
        await asyncio.sleep(LOOK_EVERY)
