"""A command in a process group of its own, which otherwise runs as it would without us."""

import asyncio
import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from handrail.bot.scripts.output import OutputForwarder
from handrail.runtime.base.terminal import Tail

POLL_SECONDS = 0.02
PR_SET_CHILD_SUBREAPER = 36

_FORWARDED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class ProcessGroup:
    def __init__(self, tail: Tail) -> None:
        self._loop = asyncio.get_running_loop()
        self.exit_code: asyncio.Future[int] = self._loop.create_future()
        # Two streams with one destination share a forwarder, which keeps their order.
        self._forwarders = [
            OutputForwarder(stream, tail) for stream in ((1,) if os.path.sameopenfile(1, 2) else (1, 2))
        ]
        self._id: int

    @contextmanager
    def running(self, argv: Sequence[str], environment: Mapping[str, str]) -> Iterator[None]:
        """Start the command, and forward our signals to it until the context is left."""
        # A signal that is ignored, as under nohup, stays ignored.
        wanted = [number for number in _FORWARDED_SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]
        for number in wanted:
            self._loop.add_signal_handler(number, self._signal, number)
        try:
            self._spawn(argv, environment)
            yield
        finally:
            for number in wanted:
                self._loop.remove_signal_handler(number)

    async def end(self, kill_after: float) -> None:
        """Returns only when no process of the group is left, however long that takes."""
        kill_at = time.monotonic() + kill_after
        self._signal(signal.SIGTERM)
        self._signal(signal.SIGCONT)
        while self._signal(signal.SIGKILL if time.monotonic() >= kill_at else 0):
            await asyncio.sleep(POLL_SECONDS)

    async def finish_output(self, timeout: float | None = None) -> None:
        await asyncio.gather(*(asyncio.to_thread(forwarder.finish, timeout) for forwarder in self._forwarders))

    def _spawn(self, argv: Sequence[str], environment: Mapping[str, str]) -> None:
        if sys.platform == "linux":  # in a container nobody else may reap its orphans, and a zombie is still a member
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if we were started ignoring it, no exit code would come
        write_ends = (self._forwarders[0].write_end, self._forwarders[-1].write_end)
        spawn = partial(
            os.posix_spawnp,
            file_actions=[(os.POSIX_SPAWN_DUP2, write_end, stream) for stream, write_end in enumerate(write_ends, 1)],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
        )
        try:
            self._id = spawn(argv[0], list(argv), environment)
        except (OSError, ValueError):
            # A shell runs a script that has no #! line, or else gives the usual message and exit code.
            self._id = spawn("/bin/sh", ["sh", "-c", 'exec "$@"', "handrail", *argv], environment)
        for forwarder in self._forwarders:
            forwarder.begin()
        threading.Thread(target=self._reap, daemon=True).start()

    def _signal(self, number: int) -> bool:
        """Send the signal, and return True if any process of the group is left."""
        try:
            os.killpg(self._id, number)
        except ProcessLookupError:
            return False
        except PermissionError:  # as after sudo
            pass
        return True

    def _reap(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTOU])  # or taking the terminal back would stop us
        with suppress(ChildProcessError, RuntimeError):
            while True:
                process, status = os.waitpid(-1, os.WUNTRACED)
                if process == self._id and os.WIFSTOPPED(status):
                    self._follow_job_control(os.WSTOPSIG(status))
                elif process == self._id:
                    self._pass_terminal(self._id, os.getpgrp())
                    code = os.waitstatus_to_exitcode(status)
                    self._loop.call_soon_threadsafe(self.exit_code.set_result, code if code >= 0 else 128 - code)

    def _follow_job_control(self, stopped_by: int) -> None:
        """Give the command the terminal once it tries to read from it. Ctrl-Z then stops this process too."""
        if stopped_by == signal.SIGSTOP:
            return
        self._pass_terminal(self._id, os.getpgrp())
        if stopped_by == signal.SIGTSTP or not self._pass_terminal(os.getpgrp(), self._id):
            signal.raise_signal(signal.SIGSTOP)
        self._signal(signal.SIGCONT)

    @staticmethod
    def _pass_terminal(holder: int, taker: int) -> bool:
        with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
            if os.tcgetpgrp(terminal.fileno()) == holder:
                os.tcsetpgrp(terminal.fileno(), taker)
                return True
        return False
