"""Where a worker process begins. It ties itself to its parent before it imports anything slow."""

import gc
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

from handrail.storage.frames import FrameSocket

# Its input is the parent's socket. When that closes, even by kill -9, it kills the worker and all that the worker has
# started. Being a process of its own, it does so however frozen the worker is.
_WARDEN = "trap '' HUP INT TERM; read line; kill -s KILL 0"
_PR_SET_PDEATHSIG = 1


def _die_with_parent() -> None:
    """Linux can do this itself, and so even if the warden has been killed or suspended."""
    with suppress(ImportError, AttributeError, OSError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def main() -> None:
    if os.getpgrp() != os.getpid() or os.isatty(0):
        sys.exit("Only `handrail serve` starts this process.")
    parent = FrameSocket(socket.socket(fileno=os.dup(0)))
    sys.path[:], assignment, dump_file, marks_file, pause_file, sockets = parent.receive()
    for inherited in (dump_file, marks_file, pause_file, *sockets):
        os.set_inheritable(inherited, False)
    warden = subprocess.Popen(["/bin/sh", "-c", _WARDEN], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    warden.returncode = 0  # it is meant to outlive us, so Python need not warn of that
    _die_with_parent()
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)

    gc.disable()  # imports make no garbage, and collecting among them takes a tenth of a start
    from handrail.bot.service.worker.main import work

    work(parent, assignment, dump_file, marks_file, pause_file, sockets)


if __name__ == "__main__":
    main()
