"""Starts, watches and kills one worker process, and says how it ended."""

import asyncio
import os
import pickle
import signal
import socket
import sys
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from enum import Enum, auto

from handrail.bot.service.worker.assignment import Assignment
from handrail.bot.service.worker.cpu_use import computing_threads
from handrail.bot.service.worker.stack_dumps import StackDump
from handrail.bot.settings.task_sources import environment_before_loading
from handrail.runtime.base.thread_marks import Marks, new_table, read_marks
from handrail.storage.frames import frame, frames, socket_pair
from handrail.storage.sqlite.database import SqliteFile
from handrail.storage.store import Store

COMMAND = (sys.executable, "-P", "-m", "handrail.bot.service.worker")
"""`-P` keeps a file in the current folder from standing in for one of our modules."""
LOOK_EVERY = 0.25
STARTS_WITHIN = 120.0
LATE_AFTER, UNHEALTHY_AFTER = 1.0, 5.0
"""A worker that has made no progress for this long fails the health check and, in a shutdown, is killed."""
PAUSES_WITHIN = 20.0


class ExitCause(Enum):
    STOPPED = auto()
    """It paused its runs cleanly, on `stop`."""
    DIED = auto()
    FROZEN = auto()
    KILLED = auto()
    """By `kill`, or because it took too long over `stop`."""
    NOT_STARTED = auto()
    """It ended before it had begun any run."""


@dataclass(frozen=True)
class Exit:
    cause: ExitCause
    code: int | None = None
    """A negative one is a signal. It is None if there never was a process."""
    dump: str = ""
    """What faulthandler wrote, if anything."""
    error: str = ""
    """Why it could not start or go on, if it could say."""
    marks: Marks = field(default_factory=Marks)
    """Which run each thread was executing."""
    silent_for: float = 0
    computing: frozenset[int] | None = None
    """In a frozen worker, the native ids of the threads that were using the CPU, if the system tells."""

    @property
    def how(self) -> str:
        """For the log, such as "signal SIGSEGV"."""
        if self.error or self.code is None:
            return self.error
        with suppress(ValueError):
            return f"signal {signal.Signals(-self.code).name}"
        return f"signal {-self.code}" if self.code < 0 else f"exit code {self.code}"


class WorkerProcess:
    def __init__(self, store: Store, assignment: Assignment) -> None:
        self.pid: int | None = None
        """It is set only while the process exists."""
        self.ready = asyncio.Event()
        """It is set when the worker has loaded the tasks and begins to take runs."""
        self._database = store.database
        self._assignment = assignment
        self._environment = environment_before_loading()
        self._silent_for = 0.0
        self._stopping_for: float | None = None
        self._kill_for: ExitCause | None = None
        self._pause: socket.socket | None = None
        """Shutting it down asks the worker to pause."""
        self._has_paused = False
        self._error = ""
        self._problem: str | None = None

    async def run(self) -> Exit:
        """Returns once the process is reaped, its group is killed, and nothing more of its will be committed here."""
        dump = StackDump()
        async with AsyncExitStack() as stack:
            try:
                marks_file = stack.enter_context(new_table())
                process, reader = await self._start(stack, dump, marks_file)
            except OSError as error:
                return Exit(ExitCause.NOT_STARTED, error=str(error))
            listening = asyncio.create_task(self._listen(reader))
            stack.callback(listening.cancel)
            await self._watch(process)
            marks, silent_for, computing = read_marks(marks_file), self._silent_for, None
            if process.returncode is None:
                computing = await computing_threads(process.pid) if self._kill_for is ExitCause.FROZEN else None
                await dump.ask(process.pid)
                marks = marks.unchanged_in(read_marks(marks_file))
            await self._end(process)
            await asyncio.wait([listening, dump.ended], timeout=1)  # for its last words
            return Exit(self._cause(), process.returncode, dump.text, self._error, marks, silent_for, computing)

    @property
    def is_stopping(self) -> bool:
        return self._stopping_for is not None

    @property
    def is_prompt(self) -> bool:
        return self.ready.is_set() and self._silent_for < LATE_AFTER

    @property
    def is_stalled(self) -> bool:
        return self._silent_for >= UNHEALTHY_AFTER

    def stop(self) -> None:
        """Asks the worker to pause its runs and exit. It is killed if it is frozen or takes too long."""
        if self._stopping_for is None:
            self._stopping_for = 0.0
            self._terminate()

    def kill(self) -> None:
        """Has the worker's stacks recorded, and kills it."""
        self._kill_for = self._kill_for or ExitCause.KILLED

    def problem(self) -> str | None:
        if not self.ready.is_set():
            return "The worker process is starting, so no run is moving."
        if self.is_stalled:
            return f"The worker process has made no progress for {self._silent_for:.0f} s."
        return self._problem

    async def _start(
        self, stack: AsyncExitStack, dump: StackDump, marks_file: int
    ) -> tuple[asyncio.subprocess.Process, asyncio.StreamReader]:
        sockets: tuple[int, ...] = ()
        if isinstance(self._database, SqliteFile):
            sockets = tuple(await stack.enter_async_context(self._database.write_server.serving_a_worker()))
        ours, theirs = map(stack.enter_context, socket_pair())
        dumps, their_dumps = map(stack.enter_context, socket_pair())
        stack.callback((await asyncio.get_running_loop().create_connection(lambda: dump, sock=dumps))[0].close)
        self._pause, their_pause = map(stack.enter_context, socket_pair())
        files = (their_dumps.fileno(), marks_file, their_pause.fileno())
        reader, writer = await asyncio.open_connection(sock=ours)
        stack.callback(lambda: writer.transport.abort())  # a writer that nothing refers to would close at once
        writer.write(frame(([*map(str, sys.path)], pickle.dumps(self._assignment), *files, sockets)))
        with theirs, their_dumps, their_pause:
            # In a session of its own it gets no Ctrl-C, and can be killed together with all that it has started.
            process = await asyncio.create_subprocess_exec(
                *COMMAND,
                stdin=theirs.fileno(),
                pass_fds=(*files, *sockets),
                start_new_session=True,
                env=self._environment.variables,
                cwd=self._environment.folder,
            )
        self.pid = process.pid
        stack.push_async_callback(self._end, process)
        if self._stopping_for is not None:
            self._terminate()
        return process, reader

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        async for report in frames(reader):
            self._silent_for = 0.0
            self._problem = report.get("problem")
            self._error = report.get("error", self._error)
            self._has_paused = report.get("paused", self._has_paused)
            if report.get("ready"):
                self.ready.set()

    async def _watch(self, process: asyncio.subprocess.Process) -> None:
        """Returns when the worker has exited or is to be killed.

        Time is counted in our own turns, so that none passes while the machine sleeps or this process is paused.
        """
        exited = asyncio.create_task(process.wait())
        while not self._kill_for:
            if (await asyncio.wait([exited], timeout=LOOK_EVERY))[0]:
                return
            self._silent_for += LOOK_EVERY
            if self._stopping_for is not None:
                self._stopping_for += LOOK_EVERY
            if self._silent_for > self._longest_silence():
                self._kill_for = self._kill_for or ExitCause.FROZEN
            elif (self._stopping_for or 0) > PAUSES_WITHIN:
                self.kill()

    def _longest_silence(self) -> float:
        settings = self._assignment.settings
        usual = settings.limits.frozen_after_seconds
        if settings.temporal:  # or Temporal would first give the run that froze this worker to the next
            usual = min(usual, max(settings.temporal.heartbeat_seconds / 2, UNHEALTHY_AFTER))
        if self._stopping_for is not None or self._error or self._has_paused:  # a thread may be holding up the exit
            return min(usual, UNHEALTHY_AFTER)
        return usual if self.ready.is_set() else max(usual, STARTS_WITHIN)

    def _terminate(self) -> None:
        if self.pid and self._pause:
            with suppress(OSError):  # it has just died
                self._pause.shutdown(socket.SHUT_WR)
                if not self.ready.is_set():  # it may still be importing
                    os.kill(self.pid, signal.SIGTERM)

    async def _end(self, process: asyncio.subprocess.Process) -> None:
        if self.pid:
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group that has only zombies
                os.killpg(self.pid, signal.SIGKILL)
        await process.wait()
        self.pid = None

    def _cause(self) -> ExitCause:
        if self._has_paused:
            return ExitCause.STOPPED
        if self.ready.is_set():
            return ExitCause.DIED if self._error else self._kill_for or ExitCause.DIED
        if self._kill_for is ExitCause.FROZEN and not self._error:
            self._error = (
                f"it made no progress for {self._silent_for:.0f} s. Does a task file block when it is imported?"
            )
        return ExitCause.NOT_STARTED
