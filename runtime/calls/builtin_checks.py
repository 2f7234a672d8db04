"""Ready-made checks for `run.verify`. Each returns what it found as evidence, or raises to say why it does not hold."""

import asyncio
import hashlib
import mmap
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
from pydantic import SecretStr

from handrail.network.aiohttp_client import client_session
from handrail.runtime.calls.evidence import Evidence
from handrail.runtime.calls.processes import ShellResult, run_command

TIMEOUT = 60.0
SEARCHED_BYTES = 5_000_000


class NotSo(Exception):
    """A check does not hold. The message says what was found instead."""


def file(path: str | os.PathLike[str], contains: str | None = None, sha256: str | None = None) -> Evidence:
    """Checks that the file is not empty and, if they are given, that it contains that text and has that digest."""
    if not Path(path).is_file():
        raise NotSo(f"there is no file {path}")
    with open(path, "rb") as source:
        if not (size := os.fstat(source.fileno()).st_size):
            raise NotSo(f"{path} is empty")
        with mmap.mmap(source.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if contains is not None and content.find(contains.encode()) < 0:
                raise NotSo(f"{path} does not contain {contains!r}")
        digest = hashlib.file_digest(source, "sha256").hexdigest()
    if sha256 is not None and digest != sha256.lower():
        raise NotSo(f"{path} has the SHA-256 {digest}, not {sha256}")
    return Evidence({"path": os.fspath(path), "size": size, "sha256": digest})


async def url(address: str | SecretStr, contains: str | None = None, status: int = 200) -> Evidence:
    """Checks that a GET gives that status and any given text. A redirect, as to a sign-in page, is not followed."""
    target = address.get_secret_value() if isinstance(address, SecretStr) else str(address)
    parts = urlsplit(target)
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{'' if isinstance(address, SecretStr) else parts.path}"
    if parts.scheme not in ("http", "https"):
        raise NotSo("the address must start with http:// or https://")
    async with (
        client_session(timeout=aiohttp.ClientTimeout(total=TIMEOUT), trust_env=True) as session,
        session.get(target, allow_redirects=False) as response,
    ):
        if response.status != status:
            raise NotSo(f"{shown} answered {response.status}, not {status}")
        body = b""
        while contains and len(body) < SEARCHED_BYTES and (chunk := await response.content.readany()):
            body += chunk
        if contains and contains not in body.decode(response.charset or "utf-8", errors="replace"):
            raise NotSo(f"{shown} does not contain {contains!r}")
    return Evidence({"url": shown, "status": status} | ({"contains": contains} if contains else {}))


async def git_commit(repository: str | os.PathLike[str], commit: str, branch: str = "HEAD") -> Evidence:
    """Checks that the commit is in that repository, on that branch or tag. Nothing is fetched."""

    async def git(*words: str) -> ShellResult:
        return await _run(["git", "-C", os.fspath(repository), *words], None)

    found = []
    for name in (commit, branch):
        parsed = await git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        if parsed.exit_code:
            raise NotSo(parsed.stderr.strip() or f"{repository} has no {name}")
        found.append(parsed.stdout.strip())
    if (await git("merge-base", "--is-ancestor", *found)).exit_code:
        raise NotSo(f"{commit} is not on {branch}")
    return Evidence({"commit": found[0], "on": branch})


async def exit_code(
    argv: Sequence[str | os.PathLike[str]], expected: int = 0, cwd: str | os.PathLike[str] | None = None
) -> Evidence:
    """Checks that a command exits with that code. The command must change nothing."""
    if isinstance(argv, str):
        raise TypeError('argv must be a list of words, such as ["systemctl", "is-active", "web"]')
    result = await _run([os.fspath(word) for word in argv], None if cwd is None else os.fspath(cwd))
    if result.exit_code != expected:
        raise NotSo(f"it exited with {result.exit_code}, not {expected}: {result.last_words}".removesuffix(": "))
    return Evidence({"exit_code": result.exit_code, "output": result.last_words})


async def _run(argv: list[str], cwd: str | None) -> ShellResult:
    async with asyncio.timeout(TIMEOUT):
        return await run_command(argv, cwd, {})
