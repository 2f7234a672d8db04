"""`run.shell`: a command's words and environment, and how it runs as a step or an action."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import SecretStr

from handrail.runtime.calls.actions.spec import Action
from handrail.runtime.calls.processes import CommandFailed, ShellResult, run_command
from handrail.runtime.errors import NotApplied
from handrail.runtime.values.files import File
from handrail.storage.blobs import BlobStore

Word = str | int | os.PathLike[str] | SecretStr | File


class Command:
    def __init__(
        self, blobs: BlobStore, argv: Sequence[Word], cwd: str | os.PathLike[str] | None, env: Mapping[str, Word] | None
    ) -> None:
        if isinstance(argv, str | bytes) or not argv:
            raise TypeError('argv must be a list of words, such as ["git", "push"]. For a shell: ["sh", "-c", "…"].')
        self._blobs = blobs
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

    async def _run(self, extra: dict[str, str]) -> ShellResult:
        env = {name: self._revealed(value) for name, value in self._env.items()} | extra
        result = await run_command([self._revealed(word) for word in self._argv], self._cwd, env, self.secrets)
        if result.exit_code:
            raise CommandFailed(result)
        return result

    def _revealed(self, word: str | SecretStr | File) -> str:
        if isinstance(word, File):
            return str(self._blobs.path(word.sha256, word.name))
        return word if isinstance(word, str) else word.get_secret_value()


def _checked(word: Word) -> str | SecretStr | File:
    if isinstance(word, SecretStr | File):
        return word
    if isinstance(word, str | int | os.PathLike):
        return str(word) if isinstance(word, int) else os.fspath(word)
    raise TypeError(f"A command's words and variables must be text, paths or files, not {type(word).__name__}.")
