"""Files as values. The records hold a file's name and digest, and the blob store holds its content."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, field_validator

from handrail.runtime.base.threads import in_thread
from handrail.storage.blobs import BlobStore
from handrail.text import scrub, well_formed

MAX_FILE_BYTES = 50_000_000
MAX_NAME_BYTES = 200
MARK = "handrail.file"

_NOT_IN_A_NAME = re.compile(r"[/\\\x00-\x1f\x7f]")
_current_blobs: ContextVar[BlobStore | None] = ContextVar("blobs", default=None)


class File(BaseModel):
    """A stored file that never changes. `run.save` makes one, and so does attaching one in a chat."""

    model_config = ConfigDict(frozen=True, extra="forbid", json_schema_extra={"format": "attachment"})

    kind: Literal["handrail.file"] = Field(default="handrail.file", repr=False)
    name: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    size: int
    _blobs: BlobStore | None = PrivateAttr(default_factory=lambda: _current_blobs.get())

    def read(self) -> bytes:
        """Return the content, checked against the digest. If it has been altered, the run blocks."""
        return self._blob_store().read(self.sha256, self.name)

    @property
    def path(self) -> Path:
        """The path of the content, checked as by `read`, for a program that needs a path. Never write to it."""
        self._blob_store().check(self.sha256, self.name)
        return self._blob_store().path(self.sha256, self.name)

    def __str__(self) -> str:
        return self.name

    @field_validator("name")
    @classmethod
    def _is_plain(cls, name: str) -> str:
        check_file_name(name)
        return name

    def _blob_store(self) -> BlobStore:
        if blobs := self._blobs or _current_blobs.get():
            return blobs
        raise ValueError(f"{self.name} is not stored anywhere. Make a File with run.save or runtime.save.")


@contextmanager
def files_from(blobs: BlobStore) -> Iterator[None]:
    """Files that are made or decoded in this block read from that blob store."""
    token = _current_blobs.set(blobs)
    try:
        yield
    finally:
        _current_blobs.reset(token)


def check_file_name(name: str) -> None:
    if name != plain_file_name(name):
        raise ValueError(
            f"A file's name must have no folder or control character, and at most {MAX_NAME_BYTES} bytes: {name!r}."
        )


def plain_file_name(name: str) -> str:
    """Returns a name that is safe in the blob store. A long one keeps its end, where the extension is."""
    plain = _NOT_IN_A_NAME.sub("_", well_formed(name)).encode()[-MAX_NAME_BYTES:].decode(errors="ignore")
    return plain if plain.strip(". ") else "file"


def content_of(name: str, data: bytes | str | Path) -> bytes:
    """Returns the content as bytes. Reading a `Path` is blocking I/O."""
    if isinstance(data, Path):
        with data.open("rb") as source:
            data = source.read(MAX_FILE_BYTES + 1)
    if not isinstance(data, bytes | bytearray | str):
        raise TypeError(f"The content of {name} must be bytes, a str or a Path, not {type(data).__name__}.")
    content = well_formed(data).encode() if isinstance(data, str) else bytes(data)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(f"{name} is over the limit of {MAX_FILE_BYTES:,} bytes. Keep it elsewhere, and pass its path.")
    return content


def put_blob(blobs: BlobStore, name: str, data: bytes | str | Path) -> File:
    """Stores the content and returns its `File`. This is blocking I/O."""
    check_file_name(name := scrub(name))
    content = content_of(name, data)
    with files_from(blobs):
        return File(name=name, sha256=blobs.put(name, content), size=len(content))


def with_files(value: Any) -> Any:
    """Returns the decoded value with each file made a `File` again, whatever its annotation."""
    if type(value) is list:
        return [with_files(item) for item in value]
    if type(value) is not dict:
        return value
    if value.get("kind") == MARK:
        with suppress(ValidationError):
            return File.model_validate(value)
    return {key: with_files(item) for key, item in value.items()}


def files_in(value: Any) -> list[File]:
    """Returns each file in the value once. Models and dataclasses must have been turned into dicts."""
    return list({(file.sha256, file.name): file for file in _walk(value)}.values())


def _walk(part: Any) -> Iterator[File]:
    """Yields the files. As a recursive closure it would make a reference cycle a step, and slow garbage collection."""
    if isinstance(part, dict) and part.get("kind") == MARK:
        part = with_files(part)
    if isinstance(part, File):
        yield part
    elif isinstance(part, dict | list | tuple):
        for item in part.values() if isinstance(part, dict) else part:
            yield from _walk(item)


def files_in_json(texts: Iterable[str | None]) -> list[File]:
    return files_in([json.loads(text) for text in texts if text and MARK in text])


async def check_files(blobs: BlobStore, files: Iterable[File]) -> None:
    """Raises `Altered` if the content of a file no longer matches its digest."""
    for file in files:
        await in_thread(blobs.check, file.sha256, file.name)
