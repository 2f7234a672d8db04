"""Stored files, kept by SHA-256 in a folder beside the database. None is ever replaced. Every call here blocks."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from handrail.storage import disk
from handrail.storage.errors import StorageError


class Altered(Exception):
    """A stored file is not as it was saved. It has been left in place."""

    def __init__(self, path: Path, found: str) -> None:
        super().__init__(f"{path} is {found}")
        self.path = path
        self.found = found
        """What is wrong with the file: `missing`, `unreadable` or `altered`."""


@dataclass(frozen=True)
class BlobStore:
    folder: Path

    @classmethod
    def beside(cls, database: Path) -> Self:
        return cls(Path(f"{database.resolve()}.files"))

    def path(self, sha256: str, name: str) -> Path:
        return self.folder / sha256 / name

    def put(self, name: str, content: bytes) -> str:
        """Stores the file durably and returns its SHA-256. A crash leaves either the whole file or none of it."""
        sha256 = hashlib.sha256(content).hexdigest()
        path = self.path(sha256, name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            os.utime(path.parent)  # so that a sweep spares the file, even if it was first stored long ago
            with tempfile.NamedTemporaryFile(dir=self.folder, prefix=".writing-") as draft:
                draft.write(content)
                draft.flush()
                os.fchmod(draft.fileno(), path.parent.stat().st_mode & 0o444)
                disk.flush(draft.fileno())
                with suppress(FileExistsError):
                    os.link(draft.name, path)  # unlike a rename, it never overwrites
            for folder in (path.parent, self.folder, self.folder.parent):
                _sync(folder)
        except OSError as error:
            raise StorageError(f"Cannot store a file in {self.folder}: {error.strerror}.") from error
        self.check(sha256, name)
        return sha256

    def read(self, sha256: str, name: str) -> bytes:
        path = self.path(sha256, name)
        try:
            content = path.read_bytes()
        except OSError as error:
            raise Altered(path, "missing" if isinstance(error, FileNotFoundError) else "unreadable") from None
        if hashlib.sha256(content).hexdigest() != sha256:
            raise Altered(path, "altered")
        return content

    def listed(self) -> list[tuple[str, str]]:
        """Returns the SHA-256 and the name of every file."""
        return [(path.parent.name, path.name) for path in self.folder.glob("*/*")]

    def sweep(self, in_use: Collection[str], stored_before: float) -> None:
        for folder in self.folder.glob("[0-9a-f]" * 64):
            if folder.name not in in_use and folder.stat().st_mtime < stored_before:
                shutil.rmtree(folder, ignore_errors=True)

    def check(self, sha256: str, name: str) -> None:
        self.read(sha256, name)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        disk.flush(descriptor)
    finally:
        os.close(descriptor)
