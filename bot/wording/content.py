"""A task's data as a reviewer reads it, and what differs between two versions of it."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from os.path import commonprefix
from typing import Any

from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.layout import as_text
from handrail.runtime.values.files import File, with_files

SHOWN_CHANGES = 12
SHOWN_CHARACTERS = 120
CONTEXT = 20
LONGEST_REPEATED_PATH = 120


def content_text(words: Words, content: Any) -> str:
    """Words the whole content. A value's later lines are indented, so that none can pass for a field of its own."""
    if isinstance(content, str):
        return content
    colon = words("field", name="", value="")
    lines = (path + colon + value if path else value for path, value in _fields(words, with_files(content)))
    return "\n".join("\n    ".join(line.splitlines()) for line in lines)


def in_one_line(words: Words, value: Any) -> str:
    """Words data as a reader would write it down. Empty fields are left out, and what is nested goes in brackets."""

    def part(item: Any) -> str:
        return f"[{in_one_line(words, item)}]" if isinstance(item, dict | list) else in_one_line(words, item)

    if isinstance(value, dict):
        given = {key: item for key, item in value.items() if item not in ("", None, [], {})} or value
        parts = [words("field", name=words.name(key), value=part(item)) for key, item in given.items()]
    elif isinstance(value, list):
        parts = [part(item) for item in value]
    else:
        return as_text(value)
    return words("field_break").join(parts)


def changes(words: Words, before: Any, after: Any) -> list[str]:
    words = replace(words, detailed=True)  # two versions of a file may differ in nothing but their digests
    if isinstance(before, dict) and isinstance(after, dict):
        was, now = (dict(_fields(words, with_files(side))) for side in (before, after))
        changed = [path for path in was | now if was.get(path) != now.get(path)]
        none = words("checkpoint.none")
        lines = [f"• {clip(path, 60)}: {_arrow(was.get(path, none), now.get(path, none))}" for path in changed]
    else:
        old, new = (Counter(content_text(words, side).splitlines()) for side in (before, after))
        removed, added = list((old - new).elements()), list((new - old).elements())
        lines = [f"• {_arrow(*pair)}" for pair in zip(removed, added, strict=False)]
        lines += [f"− {clip(line, SHOWN_CHARACTERS)}" for line in removed[len(added) :]]
        lines += [f"+ {clip(line, SHOWN_CHARACTERS)}" for line in added[len(removed) :]]
    if not lines and before != after:
        return [words("review.reordered")]
    more = [words("review.more_changes", count=len(lines) - SHOWN_CHANGES)] if len(lines) > SHOWN_CHANGES else []
    return lines[:SHOWN_CHANGES] + more


def edited_fields(words: Words, fields: Mapping[str, list[Any]]) -> str:
    """Words an edit in one line. Each field has its value from before and after."""

    def worded(value: Any) -> str:
        return clip(content_text(words, value), SHOWN_CHARACTERS) or words("checkpoint.none")

    changed = (words("edit.change", name=name, was=worded(was), now=worded(now)) for name, (was, now) in fields.items())
    return words("separator").join(changed)


def _arrow(was: str, now: str) -> str:
    """Shows a change from one value to another. Long values are shown from just before where they differ."""
    start = max(len(commonprefix([was, now])) - CONTEXT, 0) if max(len(was), len(now)) > SHOWN_CHARACTERS else 0
    return " → ".join("…" * bool(start) + clip(side[start:], SHOWN_CHARACTERS) for side in (was, now))


def _fields(words: Words, value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, File):
        yield path, _file(words, value)
    elif isinstance(value, dict | list) and len(path) > LONGEST_REPEATED_PATH:
        # With the path on a line for each item, 200 kB of content could come to gigabytes.
        yield path, json.dumps(value, ensure_ascii=False, default=lambda file: _file(words, file))
    elif isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _fields(words, item, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and value:
        for number, item in enumerate(value, 1):
            yield from _fields(words, item, f"{path}[{number}]")
    elif isinstance(value, bool):
        yield path, words("value.true" if value else "value.false")
    else:
        yield path, value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)


def _file(words: Words, file: File) -> str:
    return words("review.file", name=file.name, size=f"{file.size:,}", sha256=file.sha256[:12])
