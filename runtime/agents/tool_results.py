"""Fits a tool's result to the model and to the replay log. What does not fit becomes a short note."""

import base64
import json
import mimetypes
from typing import Any, NamedTuple

from handrail.text import scrub

MOST_CHARACTERS = 30_000
"""How much of a tool's text the model is given."""
MOST_FILE_BYTES = 650_000
"""For the files of one result together. As base64, and with the text, they stay within the limit of a stored value."""

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class Fitted(NamedTuple):
    payload: dict[str, Any]
    text: str
    """The result as people see it, with a note in the place of each file."""
    whole: tuple[str, bytes] | None
    """The file ending and the content of what the model was not given, to be saved for people."""


def fit(payload: dict[str, Any], *, is_from_a_server: bool) -> Fitted:
    """The agent's own function may return any file, since its author knows the model. A server's must be an image."""
    field, files = "result" if "result" in payload else "message", _Files(only_images=is_from_a_server)
    result = payload.get(field, "")
    if is_from_a_server and result in ("", []):
        result = "[The result is empty.]"
    result = files.within_limits(result)
    text, whole = as_text(_Files(room=0).within_limits(result)), files.first_left_out
    if len(text) > MOST_CHARACTERS:
        note = f"\n[Cut after {MOST_CHARACTERS:,} of {len(text):,} characters. Ask for less at a time.]"
        result, whole = text[:MOST_CHARACTERS] + note, (".txt", text.encode())
        result = [result, *files.kept] if files.kept else result
    return Fitted(payload | {field: result} if field in payload else payload, text, whole)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


class _Files:
    def __init__(self, *, room: int = MOST_FILE_BYTES, only_images: bool = False) -> None:
        self.kept: list[dict[str, Any]] = []
        self.first_left_out: tuple[str, bytes] | None = None
        self._room = room
        self._only_images = only_images

    def within_limits(self, value: Any) -> Any:
        match value:
            case {"kind": "binary", "data": str(data), "media_type": str(media_type), "identifier": _}:
                return self._file(value, base64.urlsafe_b64decode(data), media_type)
            case dict():
                return {key: self.within_limits(each) for key, each in value.items()}
            case list():
                return [self.within_limits(each) for each in value]
        return value

    def _file(self, value: dict[str, Any], content: bytes, media_type: str) -> Any:
        if self._only_images and media_type.startswith(("text/", "application/json")):
            return scrub(content.decode(errors="replace"))
        if 0 < len(content) <= self._room and (media_type in _IMAGES or not self._only_images):
            self._room -= len(content)
            self.kept.append(value)
            return value
        self.first_left_out = self.first_left_out or (mimetypes.guess_extension(media_type) or ".bin", content)
        return f"[A file ({media_type}, {len(content):,} bytes), not shown here.]"
