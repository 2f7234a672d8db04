"""Runs a command in a process group of its own, which ends with the command, the call or this process."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from handrail.runtime.base.terminal import UNBUFFERED, Tail, as_shown
from handrail.runtime.errors import NotApplied, ReportedFailure
from handrail.storage.secrets import blank
from handrail.text import scrub

KEPT_CHARACTERS = 65_536
"""How much of the end of stdout, and of stderr, is kept."""
SHOWN_CHARACTERS = 300
TERMINATE_WITHIN = 2.0
DRAIN_WITHIN = 1.0
POLL_SECONDS = 0.1

# The warden leads the group. When we close its input or die, even by kill -9, it kills the whole group.
_WARDEN = "trap '' HUP INT TERM; echo; read line; kill -s KILL 0"


@dataclass(frozen=True)
class ShellResult:
    exit_code: int | None
    """None if the command was skipped, or was settled by its look-up or a person."""
    stdout: str = ""
    stderr: str = ""
    truncated: bool = False
    receipt: Any = None
    """The receipt that the look-up or the person gave."""

    @property
    def brief(self) -> Any:
        return {"exit_code": self.exit_code}

    @property
    def last_words(self) -> str:
        streams = (self.stderr, self.stdout) if self.exit_code else (self.stdout, self.stderr)
        text = blank(as_shown(streams[0]).strip() or as_shown(streams[1]).strip())
        return scrub(text if len(text) <= SHOWN_CHARACTERS else "…" + text[1 - SHOWN_CHARACTERS :])


class CommandFailed(ReportedFailure):
    def __init__(self, result: ShellResult) -> None:
        super().__init__(f"exit code {result.exit_code}: {result.last_words}".removesuffix(": "))
        self.result = result


class CommandStopped(Exception):
    """Whatever the command then exited with says nothing of how much of its work it had done."""

    def __init__(self) -> None:
        super().__init__("a stop ended the command")


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, secrets: Sequence[str], on_output: Callable[[int, bytes], None] | None) -> None:
        self._on_output = on_output
        self._tails = {stream: Tail(KEPT_CHARACTERS, secrets) for stream in (1, 2)}
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def result(self, exit_code: int | None) -> ShellResult:
        for stream, tail in self._tails.items():
            tail.add(stream, b"")
        stdout, stderr = self._tails.values()
        return ShellResult(
            exit_code, stdout.as_written(), stderr.as_written(), stdout.is_truncated or stderr.is_truncated
        )

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        chunk = data if isinstance(data, bytes) else data.encode()
        self._tails[fd].add(fd, chunk)
        if self._on_output:
            self._on_output(fd, chunk)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run_command(
    argv: Sequence[str],
    cwd: str | None,
    env: Mapping[str, str],
    secrets: Sequence[str] = (),
    *,
    stop: asyncio.Event | None = None,
    on_output: Callable[[int, bytes], None] | None = None,
    on_survivors: Callable[[], Callable[[], None]] | None = None,
) -> ShellResult:
    """Runs the command, without Handrail's settings in its environment. Raises `NotApplied` if it cannot start.

    Setting `stop` ends it, and raises `CommandStopped`. If it is stopped or cancelled and any of its processes outlive
    that, `on_survivors` is called, and what that returns is called once they are gone.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("HANDRAIL_")}
    variables, has_exited = UNBUFFERED | inherited | dict(env), False
    warden = await asyncio.create_subprocess_exec("/bin/sh", "-c", _WARDEN, stdin=PIPE, stdout=PIPE, process_group=0)
    assert warden.stdin and warden.stdout
    try:
        await warden.stdout.readline()  # the warden now survives a command that signals its own group
        protocol = partial(_Output, secrets, on_output)
        try:
            command, output = await asyncio.get_running_loop().subprocess_exec(
                protocol, *argv, stdin=DEVNULL, cwd=cwd, env=variables, process_group=warden.pid
            )
        except (OSError, ValueError) as error:
            raise NotApplied(f"cannot start {argv[0]}: {error}", retry=False) from error
        try:
            await _any_of(output.exited, stop) if stop else await output.exited.wait()
            if not (has_exited := output.exited.is_set()):
                # The programs that a shell has started get the same time to tidy up as the shell itself.
                await _signal(warden.pid, signal.SIGTERM, output.drained, TERMINATE_WITHIN)
                await _signal(warden.pid, signal.SIGKILL, output.exited, DRAIN_WITHIN)
                raise CommandStopped
        finally:
            await _end_group(warden.pid, command, output)
    finally:
        warden.stdin.close()
        try:
            await warden.wait()
        finally:
            if on_survivors and not has_exited and _has_processes(warden.pid):
                _when_gone(warden.pid, on_survivors())
    return output.result(command.get_returncode())


async def _any_of(*events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


async def _end_group(group: int, command: asyncio.SubprocessTransport, output: _Output) -> None:
    """Ends the command and all that it left in the background. The warden keeps the group's id from being reused."""
    try:
        if not output.exited.is_set():
            await _signal(group, signal.SIGTERM, output.exited, TERMINATE_WITHIN)
        await _signal(group, signal.SIGKILL, output.drained, DRAIN_WITHIN)
    finally:
        command.close()


async def _signal(group: int, number: int, effect: asyncio.Event, seconds: float) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
    with suppress(TimeoutError):
        await asyncio.wait_for(effect.wait(), seconds)


def _when_gone(group: int, then: Callable[[], None]) -> None:
    """A process can outlast SIGKILL: it may be another user's, as after sudo, or be stuck in the kernel."""
    if _has_processes(group):
        asyncio.get_running_loop().call_later(POLL_SECONDS, _when_gone, group, then)
    else:
        then()


def _has_processes(group: int) -> bool:
    """A zombie does not count, since in a container there may be nobody to reap it."""
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    states = set()
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            state, _, its_group, *_ = (path / "stat").read_bytes().rpartition(b")")[2].split()
            if int(its_group) == group:
                states.add(state)
    return states != {b"Z"}  # with no /proc, or one that hides them, the signal's answer stands
