"""Stores the files that people attach in a chat, or that someone at this machine names by a path."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from handrail.adapters.adapter import Adapter
from handrail.adapters.errors import PlatformError
from handrail.adapters.messages import MAX_UPLOAD_BYTES, Message, Upload
from handrail.bot.access.people import is_local
from handrail.bot.conversation.turn import Turn
from handrail.bot.wording.catalogue import Words, clip
from handrail.runtime.runtime import Runtime
from handrail.runtime.task import Task
from handrail.runtime.values.files import File, plain_file_name
from handrail.runtime.values.shapes import Shape
from handrail.storage.blobs import Altered
from handrail.storage.errors import StorageError

log = logging.getLogger(__name__)


class BadAttachment(Exception):
    """Its message is worded for the sender."""


def uploads_of(turn: Turn) -> tuple[Upload, ...]:
    return turn.incoming.files if isinstance(turn.incoming, Message) else ()


def takes_files(task: Task) -> bool:
    return any(item.codec.shape.is_attached for item in task.inputs.values())


class Attachments:
    def __init__(self, runtime: Runtime, adapters: Iterable[Adapter]) -> None:
        self._runtime = runtime
        self._adapters = {adapter.platform: adapter for adapter in adapters}

    async def as_inputs(self, turn: Turn, task: Task, given: Mapping[str, str]) -> dict[str, Any]:
        """`doc=a.csv` picks an attached file by its name. The others go to the one file input that is left."""
        words, uploads = turn.words, list(uploads_of(turn))
        if is_local(turn.incoming.sender) and not uploads:
            return await with_local_files(self._runtime, words, task, given)
        shapes = {name: item.codec.shape for name, item in task.inputs.items() if item.codec.shape.is_attached}
        chosen: dict[str, list[Upload]] = {}
        for name in shapes.keys() & given.keys():
            if named := [upload for upload in uploads if upload.name == given[name]][:1]:
                chosen[name] = named
                uploads.remove(named[0])
        unfilled = [name for name in shapes if name not in given]
        unfilled = [name for name in unfilled if task.inputs[name].required] or unfilled
        if uploads and len(unfilled) == 1:
            chosen[unfilled[0]] = uploads
        elif uploads and unfilled:
            raise BadAttachment(words("file.which_input", name=unfilled[0], file=clip(uploads[0].name, 60)))
        elif uploads:
            raise BadAttachment(words("file.not_taken", task=task.name, file=clip(uploads[0].name, 60)))
        return {**given, **{name: await self._fetch(turn, shapes[name], files) for name, files in chosen.items()}}

    async def as_answer(self, turn: Turn, shape: Shape, text: Any) -> Any:
        if not shape.is_attached:
            return text
        if uploads := uploads_of(turn):
            return await self._fetch(turn, shape, uploads)
        return await _read_paths(self._runtime, turn.words, shape, text) if is_local(turn.incoming.sender) else text

    async def of_message(self, turn: Turn) -> list[File]:
        return await self._download(turn, uploads) if (uploads := uploads_of(turn)) else []

    async def _fetch(self, turn: Turn, shape: Shape, uploads: Sequence[Upload]) -> File | list[File]:
        if shape.kind == "attachment" and len(uploads) > 1:
            raise BadAttachment(turn.words("file.only_one", count=len(uploads)))
        files = await self._download(turn, uploads)
        return files[0] if shape.kind == "attachment" else files

    async def _download(self, turn: Turn, uploads: Sequence[Upload]) -> list[File]:
        words, adapter = turn.words, self._adapters[turn.incoming.place.platform]
        for upload in uploads:
            if upload.size > MAX_UPLOAD_BYTES:
                raise BadAttachment(words("file.too_big", file=clip(upload.name, 60), limit=MAX_UPLOAD_BYTES // 10**6))
        files = []
        for upload in uploads:
            try:
                files.append(await self._download_one(words, adapter, upload))
            except BadAttachment as error:
                if not turn.viewer.is_guest:
                    raise
                # The cause may name a setting or a path, so it goes to the log instead.
                log.warning("A guest's file in %s was not taken: %s", turn.incoming.place.chat, error)
                raise BadAttachment(words("guest.file_failed", file=clip(upload.name, 60))) from None
        return files

    async def _download_one(self, words: Words, adapter: Adapter, upload: Upload) -> File:
        try:
            content = await adapter.download(upload)
        except PlatformError as error:
            problem = words("file.not_fetched", file=clip(upload.name, 60), cause=clip(str(error), 200))
            raise BadAttachment(problem) from None
        return await _store(self._runtime, words, upload.name, content)


async def with_local_files(runtime: Runtime, words: Words, task: Task, given: Mapping[str, str]) -> dict[str, Any]:
    """Read the inputs that are paths. Never call it for a remote sender, who could then read any file here."""
    shapes = {name: task.inputs[name].codec.shape for name in given.keys() & task.inputs.keys()}
    paths = {name: shape for name, shape in shapes.items() if shape.is_attached}
    return {**given, **{name: await _read_paths(runtime, words, shape, given[name]) for name, shape in paths.items()}}


async def _read_paths(runtime: Runtime, words: Words, shape: Shape, text: str) -> File | list[File]:
    paths = [Path(part.strip()).expanduser() for part in ([text] if shape.kind == "attachment" else text.split(","))]
    files = [await _store(runtime, words, path.name, path) for path in paths]
    return files[0] if shape.kind == "attachment" else files


async def _store(runtime: Runtime, words: Words, name: str, data: bytes | Path) -> File:
    try:
        return await runtime.save(plain_file_name(name), data)
    except (OSError, ValueError, StorageError, Altered) as error:
        cause = getattr(error, "strerror", None) or str(error)
        shown = str(data) if isinstance(data, Path) else name
        raise BadAttachment(words("file.not_stored", file=clip(shown, 100), cause=clip(cause, 300))) from None
