"""Arranging text on a card."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from handrail.adapters.messages import Attachment, Button, Card, Text
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.marks import joined, paragraph
from handrail.runtime.base.terminal import as_shown
from handrail.runtime.values.cut_off import without_mark
from handrail.runtime.values.digests import digest_of
from handrail.runtime.values.files import File

LONGEST_INLINE = 16_000
PREVIEW = 1000
BAR_CELLS = 10

_TABLE_ROW = re.compile(r"\s*(\|.*\||[+|][-=+|: ]++)\s*")


def paragraphs(*groups: list[str] | str) -> tuple[Text, ...]:
    """Makes one paragraph of each group of lines. Empty lines and groups are left out."""
    texts = (group if isinstance(group, str) else joined("\n", group) for group in groups)
    return tuple(paragraph(text) for text in texts if text)


def note(*lines: str, buttons: tuple[Button, ...] = ()) -> Card:
    return Card(body=paragraphs(list(lines)), buttons=buttons)


def tag_of(name: str) -> str:
    """Returns a short stand-in for a task's or a role's name, which may not fit in a button's data."""
    return digest_of(name)[:12]


def bar(done: float, total: float) -> str:
    """Draws a progress bar, which is full only when everything is done."""
    filled = int(BAR_CELLS * min(done / total, 1))
    return "▰" * filled + "▱" * (BAR_CELLS - filled)


def as_text(value: Any, *, indent: int | None = None) -> str:
    if isinstance(value, str | File):
        return str(value)
    return json.dumps(value, ensure_ascii=False, indent=indent, default=str)


def tallied(counts: Mapping[str, int]) -> list[str]:
    return [name if count == 1 else f"{name} ×{count:,}" for name, count in counts.items()]


def attached(files: Iterable[File]) -> tuple[Attachment, ...]:
    return tuple(Attachment(file.name, b"", file.sha256) for file in files)


def model_text(words: Words, text: str, file_name: str) -> tuple[tuple[Text, ...], tuple[Attachment, ...]]:
    """Lays out a model's answer, whose Markdown is shown as formatting. A very long one becomes a file."""
    text, cut_off = with_cut_off(words, text)
    if len(text) > LONGEST_INLINE:
        (preview, *rest), files = task_text(words, text, file_name)
        return (Text(preview.text, is_markdown=True), *rest, *paragraphs(cut_off)), files
    return ((Text(text, is_markdown=True),) if text.strip() else ()) + paragraphs(cut_off), ()


def with_cut_off(words: Words, text: str) -> tuple[str, str]:
    """Returns a text without the mark of an answer that was cut off, and that mark in the reader's language."""
    text, why = without_mark(text)
    return text, why and words(f"cut_off.{why}")


def result_text(words: Words, text: str, file_name: str) -> tuple[tuple[Text, ...], tuple[Attachment, ...]]:
    """Lays out what a task says or returns, which may hold a model's answer among its own words."""
    text, cut_off = with_cut_off(words, as_shown(text))  # It may also be a command's output, with its progress bars.
    body, files = task_text(words, text, file_name)
    return body + paragraphs(cut_off), files


def task_text(words: Words, text: str, file_name: str) -> tuple[tuple[Text, ...], tuple[Attachment, ...]]:
    """Lays out a task's own text unchanged. Tables and code keep their columns, and a very long text becomes a file."""
    if len(text) > LONGEST_INLINE:
        preview = (Text(text[:PREVIEW] + "…"), Text(words("notice.long")))
        return preview, (Attachment(file_name, text.encode()),)
    return in_blocks(text), ()


def in_blocks(text: str) -> tuple[Text, ...]:
    """Splits a text into prose, and the tables and code that need a fixed width."""
    fenced, lines = False, []
    for line in text.split("\n"):
        is_fence = line.lstrip().startswith("```") and line.count("```") == 1
        lines.append((fenced or is_fence or bool(_TABLE_ROW.fullmatch(line)), line))
        fenced ^= is_fence
    blocks = (
        Text("\n".join(line for _, line in group).strip("\n"), monospace)
        for monospace, group in groupby(lines, key=lambda entry: entry[0])
    )
    return tuple(block for block in blocks if block.text.strip())
