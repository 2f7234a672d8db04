"""Has `handrail serve` fork its workers with their imports done, or each would take seconds to start.

Only the `exec` is replaced. A worker is still the service's own child, in a session of its own, with no files but those
that it is passed, and it begins at the real entry point.
"""

import asyncio
import ctypes
import fcntl
import os
import socket
import threading
import time
import traceback
from concurrent.futures import Future
from contextlib import suppress

from handrail.bot.service.worker import __main__ as entry_point
from handrail.bot.service.worker.process import COMMAND

PR_SET_CHILD_SUBREAPER = 36
SPARE_FILES = 1000
"""The numbers from here on are free in a new worker."""


def fork_workers(prepare):
    """Call it before the service has a thread or a database. `prepare` is called in each worker."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    if not os.fork():
        ours.close()
        _exit_after(_fork_on_request, theirs, prepare)
    theirs.close()

    async def start(*command, stdin, pass_fds, start_new_session, env, cwd):
        """`env` and `cwd` undo what loading the tasks has changed, and the fork above came before that."""
        assert command == COMMAND and start_new_session
        socket.send_fds(ours, [bytes(" ".join(map(str, [0, *pass_fds])), "ascii")], [stdin, *pass_fds])
        return _Child(int(ours.recv(20)))

    asyncio.create_subprocess_exec = start


class _Child:
    """What the service uses of `asyncio.subprocess.Process`."""

    def __init__(self, pid):
        self.pid, self.returncode, reaped = pid, None, Future()
        self._reaped = asyncio.wrap_future(reaped)
        threading.Thread(target=lambda: reaped.set_result(os.waitpid(pid, 0)[1]), daemon=True).start()

    async def wait(self):
        self.returncode = os.waitstatus_to_exitcode(await asyncio.shield(self._reaped))
        return self.returncode


def _fork_on_request(service, prepare):
    """It forks twice, so that the service, as a subreaper, becomes the worker's parent."""
    with suppress(ConnectionError):
        while (request := socket.recv_fds(service, 1000, 20))[0]:
            numbers, files = map(int, request[0].split()), request[1]
            if not (between := os.fork()):
                between = os.getpid()
                if os.fork():
                    os._exit(0)
                _exit_after(_work, service, between, dict(zip(numbers, files, strict=True)), prepare)
            for file in files:
                os.close(file)
            os.waitpid(between, 0)


def _work(service, between, files, prepare):
    os.setsid()
    while os.getppid() == between:
        time.sleep(0.001)
    with suppress(ConnectionError):
        service.send(b"%d" % os.getpid())
    moved = {number: fcntl.fcntl(file, fcntl.F_DUPFD, SPARE_FILES) for number, file in files.items()}
    os.closerange(3, SPARE_FILES)
    for number, file in moved.items():
        os.dup2(file, number)
        os.close(file)
    prepare()
    entry_point.main()


def _exit_after(function, *arguments):
    code = 1
    try:
        function(*arguments)
        code = 0
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(code)
