"""Checksum manifests, in the format that `sha256sum --check` reads."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from handrail.runtime.base.threads import in_thread

Report = Callable[[float, float, str], None]

SECONDS_A_BATCH = 0.1


def files_in(folder: Path, skip: Path) -> list[str]:
    """List the regular files, relative to `folder`. Links are not followed, and the folder `skip` is left out."""

    def walk(directory: str) -> Iterator[str]:
        with os.scandir(directory) as entries:
            for entry in list(entries):
                if entry.is_dir(follow_symlinks=False) and entry.path != str(skip):
                    yield from walk(entry.path)
                elif entry.is_file(follow_symlinks=False):
                    yield os.path.relpath(entry.path, folder)

    return [] if folder == skip else sorted(walk(str(folder)))


async def manifest_of(folder: Path, skip: Path, report: Report) -> list[bytes]:
    """Return one line for each file. The files are hashed in short batches, because a thread cannot be cancelled."""
    names = await in_thread(files_in, folder, skip)
    lines: list[bytes] = []

    def hash_a_batch() -> None:
        deadline = time.monotonic() + SECONDS_A_BATCH
        while len(lines) < len(names) and time.monotonic() < deadline:
            name = names[len(lines)]
            report(len(lines), len(names), name)
            with (folder / name).open("rb") as file:
                lines.append(_line(hashlib.file_digest(file, "sha256").hexdigest(), name))

    while len(lines) < len(names):
        await in_thread(hash_a_batch)
    return lines


def write_whole(path: Path, lines: list[bytes]) -> None:
    """Write the file so that a crash leaves either all of it or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        file.writelines(lines)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def differences(manifest: Path, lines: list[bytes]) -> list[str]:
    """List the files that were added, removed or changed since the manifest was written."""
    with manifest.open("rb") as file:
        unlike = set(file) ^ set(lines)
    return sorted({line.partition(b"  ")[2].removesuffix(b"\n").decode(errors="replace") for line in unlike})


def _line(digest: str, name: str) -> bytes:
    escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    return os.fsencode(("\\" if escaped != name else "") + f"{digest}  {escaped}\n")
