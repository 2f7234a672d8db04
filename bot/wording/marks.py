"""Text that knows where its mentions and clock times are, so that a platform can notify people and show local times.

The knowledge is in the text's type and not in its characters, so nothing that a person or a task writes can pass for a
mark. Where the type is lost, as in an f-string, what remains is the mark's label, which is true as it stands.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from handrail.adapters.messages import LocalTime, Mention, Text

Mark = Mention | LocalTime


class Marked(str):
    marks: tuple[Mark, ...]

    def __new__(cls, text: str, marks: Iterable[Mark] = ()) -> Self:
        made = super().__new__(cls, text)
        made.marks = tuple(marks)
        return made


def marked(mark: Mark) -> Marked:
    """Return a text that is only this mention or time."""
    return Marked(mark.label, [replace(mark, start=0)])


def marks_in(text: object) -> tuple[Mark, ...]:
    return text.marks if isinstance(text, Marked) else ()


def joined(separator: str, parts: Iterable[str]) -> str:
    """Join the parts that are not empty. Each mark stays where it was put, even if its label matches earlier words."""
    kept, marks, offset = list(filter(None, parts)), list[Mark](), 0
    for part in kept:
        marks += [replace(mark, start=offset + (mark.start or 0)) for mark in marks_in(part)]
        offset += len(part) + len(separator)
    return Marked(separator.join(kept), marks) if marks else separator.join(kept)


def carrying(text: str, source: str) -> str:
    """Give a text the times of the one that it was cut or copied from. Mentions are not searched for."""
    times, end = [], 0
    for mark in marks_in(source):
        if isinstance(mark, LocalTime) and (start := text.find(mark.label, end)) >= 0:  # or it has been cut off
            times.append(replace(mark, start=start))
            end = start + len(mark.label)
    return Marked(text, times) if times else text


def first_line(text: str) -> str:
    return carrying(text.partition("\n")[0], text)


def paragraph(text: str) -> Text:
    mentions = tuple(mark for mark in marks_in(text) if isinstance(mark, Mention))
    return Text(
        str(text), mentions=mentions, times=tuple(each for each in marks_in(text) if isinstance(each, LocalTime))
    )
