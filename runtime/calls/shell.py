"""`run.shell`: a command's words and environment, and how it runs as a step or an action."""

import asyncio
import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from functools import partial
from typing import Any

from pydantic import SecretStr

from handrail.runtime.base.terminal import Tail
from handrail.runtime.calls.actions.spec import Action
from handrail.runtime.calls.processes import CommandFailed, ShellResult, run_command
from handrail.runtime.errors import NotApplied
from handrail.runtime.replay.live_call import LiveCall, inside_call
from handrail.runtime.values.files import File
from handrail.storage.blobs import BlobStore
from handrail.storage.records.runs import CommandOutput
from handrail.storage.secrets import secrets_of_command

Word = str | int | os.PathLike[str] | SecretStr | File

OUTPUT_RECORDED_EVERY = 0.5
LIVE_CHARACTERS = 8192
"""Enough for the last lines, and little enough to render again and again on the event loop."""


class Command:
    def __init__(
        self,
        blobs: BlobStore,
        argv: Sequence[Word],
        cwd: str | os.PathLike[str] | None,
        env: Mapping[str, Word] | None,
        *,
        stoppable: bool = False,
    ) -> None:
        if isinstance(argv, str | bytes) or not argv:
            raise TypeError('argv must be a list of words, such as ["git", "push"]. For a shell: ["sh", "-c", "…"].')
        self._blobs = blobs
        self._is_stoppable = stoppable
        self._argv = [_checked(word) for word in argv]
        self._cwd = None if cwd is None else os.fspath(cwd)
        self._env = {name: _checked(value) for name, value in (env or {}).items()}
        added = {name: value for name, value in self._env.items() if value != os.environ.get(name)}
        self.identity: list[Any] = [self._argv, self._cwd, added]
        """What must be the same on a replay. The service's own variables are left out, as a restart may change them."""
        words = (*self._argv, *self._env.values())
        self.secrets = [word.get_secret_value() for word in words if isinstance(word, SecretStr)]

    def __str__(self) -> str:
        return shlex.join(map(str, self._argv))

    async def as_step(self) -> ShellResult:
        try:
            return await self._run({})
        except NotApplied as error:
            raise error.__cause__ or error from None

    async def as_action(self, action: Action) -> ShellResult:
        return await self._run({"HANDRAIL_KEY": action.key})

    async def as_undo(self, action: Action, receipt: object) -> ShellResult:
        return await self.as_action(action)

    async def _run(self, extra: dict[str, str]) -> ShellResult:
        env = {name: self._revealed(value) for name, value in self._env.items()}
        argv, call = [self._revealed(word) for word in self._argv], inside_call.get()
        assert call, "a command runs as the work of a call"
        name, in_flight = call.record.name, call.context.in_flight
        with (
            closing(LiveOutput(call, secrets_of_command(os.environ | env, argv, self.secrets))) as output,
            in_flight.stoppable(name) if self._is_stoppable else nullcontext() as stop,
        ):
            survivors = partial(in_flight.begin, name, "command")
            result = await run_command(
                argv, self._cwd, env | extra, self.secrets, stop=stop, on_output=output.add, on_survivors=survivors
            )
        if result.exit_code:
            raise CommandFailed(result)
        return result

    def _revealed(self, word: str | SecretStr | File) -> str:
        if isinstance(word, File):
            return str(self._blobs.path(word.sha256, word.name))
        return word if isinstance(word, str) else word.get_secret_value()


class LiveOutput:
    """Keeps the last lines of a running command in its run's position, where the status finds them."""

    def __init__(self, call: LiveCall, secrets: Sequence[str]) -> None:
        self._call = call
        self._outputs = call.context.tracker.output
        self._tail = Tail(LIVE_CHARACTERS, secrets)
        self._timer: asyncio.TimerHandle | None = None

    def add(self, stream: int, chunk: bytes) -> None:
        self._tail.add(stream, chunk)
        self._timer = self._timer or asyncio.get_running_loop().call_later(OUTPUT_RECORDED_EVERY, self._record)

    def close(self) -> None:
        """It needs no write of its own, since the one that ends the call stores the position."""
        if self._timer:
            self._timer.cancel()
        self._outputs.pop(self._call.key, None)

    def _record(self) -> None:
        self._timer, key = None, self._call.key
        self._outputs.pop(key, None)
        if text := self._tail.last_lines():
            self._outputs[key] = CommandOutput(name=key[0], occurrence=key[1], text=text)
        self._call.context.journal.write_soon(OUTPUT_RECORDED_EVERY)


def _checked(word: Word) -> str | SecretStr | File:
    if isinstance(word, SecretStr | File):
        return word
    if isinstance(word, str | int | os.PathLike):
        return str(word) if isinstance(word, int) else os.fspath(word)
    raise TypeError(f"A command's words and variables must be text, paths or files, not {type(word).__name__}.")
