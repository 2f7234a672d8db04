"""Finds which threads of another process are computing. Only Linux tells."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

SAMPLE_SECONDS = 0.4
LEAST_SHARE = 0.15
"""Of one core. A thread that is waiting for the GIL wakes often to ask for it, but uses less than this."""


async def computing_threads(pid: int) -> frozenset[int] | None:
    """Returns their native ids, or None where the system has no way to tell."""
    if not (before := await asyncio.to_thread(_user_seconds, pid)):
        return None
    await asyncio.sleep(SAMPLE_SECONDS)
    after = await asyncio.to_thread(_user_seconds, pid)
    used = {thread: after[thread] - before[thread] for thread in after.keys() & before.keys()}
    least = max(LEAST_SHARE * SAMPLE_SECONDS, max(used.values(), default=0) / 2)
    return frozenset(thread for thread, seconds in used.items() if seconds >= least)


def _user_seconds(pid: int) -> dict[int, float]:
    found = {}
    for thread in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError):  # it has just ended
            after_its_name = (thread / "stat").read_bytes().rpartition(b")")[2].split()
            found[int(thread.name)] = int(after_its_name[11]) / os.sysconf("SC_CLK_TCK")
    return found
