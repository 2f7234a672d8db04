"""Runs a command in a process group of its own, which ends with the command, the call or this process."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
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


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, secrets: Sequence[str]) -> None:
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
        self._tails[fd].add(fd, data if isinstance(data, bytes) else data.encode())

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run_command(
    argv: Sequence[str], cwd: str | None, env: Mapping[str, str], secrets: Sequence[str] = ()
) -> ShellResult:
    """Runs the command, without Handrail's settings in its environment. Raises `NotApplied` if it cannot start."""
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("HANDRAIL_")}
    variables = UNBUFFERED | inherited | dict(env)
    warden = await asyncio.create_subprocess_exec("/bin/sh", "-c", _WARDEN, stdin=PIPE, stdout=PIPE, process_group=0)
    assert warden.stdin and warden.stdout
    try:
        await warden.stdout.readline()  # the warden now survives a command that signals its own group
        try:
            command, output = await asyncio.get_running_loop().subprocess_exec(
                lambda: _Output(secrets), *argv, stdin=DEVNULL, cwd=cwd, env=variables, process_group=warden.pid
            )
        except (OSError, ValueError) as error:
            raise NotApplied(f"cannot start {argv[0]}: {error}", retry=False) from error
        try:
            await output.exited.wait()
        finally:
            await _end_group(warden.pid, command, output)
    finally:
        warden.stdin.close()
        await warden.wait()
    return output.result(command.get_returncode())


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
