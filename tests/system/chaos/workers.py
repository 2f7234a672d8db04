"""Finds a service's worker processes, and signals them."""

import os
import resource
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

NAME = "worker "
"""Each worker takes this name when it is ready, followed by the id of its group of runs."""


@dataclass(frozen=True)
class Worker:
    pid: int
    started: str
    """It tells the process from a later one with the same id."""
    parent: int = field(compare=False)
    group_id: int | None = field(compare=False)
    """It is None until the worker is ready. Before that, the service allows it two minutes of silence."""

    @property
    def is_alive(self):
        return _read(self.pid) == self

    def signal(self, number):
        with suppress(ProcessLookupError):
            if self.is_alive:
                os.kill(self.pid, number)


def workers_of(parent):
    found = (_read(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return [worker for worker in found if worker and worker.parent == parent]


def set_disk(pid, is_full):
    """While it is full, every write to a file fails. A `pid` of 0 means this process."""
    with suppress(ProcessLookupError):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0 if is_full else resource.RLIM_INFINITY, resource.RLIM_INFINITY))


def _read(pid):
    """Returns None unless the process is alive and leads a session, as no other child of the service does."""
    try:
        name, _, rest = Path(f"/proc/{pid}/stat").read_text(errors="replace").partition("(")[2].rpartition(")")
    except OSError:
        return None
    fields = rest.split()
    if not fields or fields[0] in "ZX" or int(fields[3]) != pid:
        return None
    group_id = name.removeprefix(NAME)
    return Worker(pid, fields[19], int(fields[1]), int(group_id) if group_id.isdigit() else None)
