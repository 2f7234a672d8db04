"""Text that knows which clock times it gives, so that a platform can show each in its reader's own zone.

The knowledge is in the text's type and not in its characters, so nothing that a person or a task writes can pass for a
time. Where the type is lost, as in an f-string, what remains is the time's label, which is true as it stands.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

from handrail.adapters.messages import LocalTime, Text


class Timed(str):
    times: tuple[LocalTime, ...]

    def __new__(cls, text: str, times: Iterable[LocalTime] = ()) -> Self:
        made = super().__new__(cls, text)
        made.times = tuple(times)
        return made


def labelled(moment: float, label: str) -> Timed:
    return Timed(label, [LocalTime(moment, label, 0)])


def times_in(text: str) -> tuple[LocalTime, ...]:
    return text.times if isinstance(text, Timed) else ()


def carrying(text: str, *parts: str) -> str:
    """Give a text the times of the parts that it was made from, which are in the order in which it has them."""
    if not any(map(times_in, parts)):
        return text
    times, end = [], 0
    for part in parts:
        whole = text.find(part, end)
        for time in times_in(part):
            start = whole + (time.start or 0) if whole >= 0 else text.find(time.label, end)
            if start >= 0:  # or it has been cut off
                times.append(replace(time, start=start))
                end = start + len(time.label)
        end = whole + len(part) if whole >= 0 else end
    return Timed(text, times)


def join_timed(separator: str, parts: Iterable[str]) -> str:
    """Empty parts are left out."""
    kept = list(filter(None, parts))
    return carrying(separator.join(kept), *kept)


def first_line(text: str) -> str:
    return carrying(text.partition("\n")[0], text)


def paragraph(text: str) -> Text:
    return Text(str(text), times=times_in(text))
