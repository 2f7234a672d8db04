"""A paragraph as spans: stretches of text that each have one look and one meaning."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from handrail.adapters.messages import LocalTime, Mention, Place, Text
from handrail.adapters.shared.addresses import addresses_in

Style = Literal["bold", "italic", "strike", "code"]

_LAST_TIME = 2**31 - 1


@dataclass(frozen=True)
class Address:
    """Marks a span as a link. It has no target, because a link leads only to the address that it shows."""


@dataclass(frozen=True)
class Bullet:
    """Marks the span that opens an item of a list, such as "2. ". The item lasts until the next one."""

    depth: int
    number: int | None


class Span(NamedTuple):
    text: str
    styles: frozenset[Style] = frozenset()
    mark: Mention | LocalTime | Address | Bullet | None = None

    def mentioned_on(self, platform: str) -> str:
        """Return the platform's own id of the person whom it mentions, or "" if it mentions nobody there."""
        person = Place(self.mark.person if isinstance(self.mark, Mention) else "")
        return person.native_id if person.platform == platform else ""

    @property
    def unix_time(self) -> int | None:
        """The time that it gives, if that is one which every platform takes."""
        return int(self.mark.at) if isinstance(self.mark, LocalTime) and 0 < self.mark.at <= _LAST_TIME else None


@dataclass(frozen=True)
class Formatted(Text):
    """A paragraph whose spans are given, as when it was read from Markdown. Its `text` is that of its spans.

    It is never stored.
    """

    spans: tuple[Span, ...] = ()
    is_heading: bool = False
    is_quotation: bool = False
    language: str = ""
    """The language of a block of code."""


def spans_of(paragraph: Text) -> Sequence[Span]:
    if isinstance(paragraph, Formatted):
        return paragraph.spans
    if paragraph.is_link:
        return [Span(paragraph.text, mark=Address())]
    spans, end = [], 0
    for start, mark in _placed(paragraph):
        spans += [*with_addresses(paragraph.text[end:start]), Span(mark.label, mark=mark)]
        end = start + len(mark.label)
    return [*spans, *with_addresses(paragraph.text[end:])]


def with_addresses(text: str, styles: frozenset[Style] = frozenset()) -> tuple[Span, ...]:
    """Return a literal text as spans, with each of its addresses in one of its own."""
    spans, position = [], 0
    for start, end in addresses_in(text) if "://" in text else ():
        spans += [Span(text[position:start], styles), Span(text[start:end], styles, Address())]
        position = end
    return tuple(span for span in [*spans, Span(text[position:], styles)] if span.text)


def as_title(text: str) -> Formatted:
    return Formatted(text, spans=with_addresses(text, frozenset({"bold"})))


def links_in(spans: Iterable[Span]) -> list[str]:
    return [span.text for span in spans if isinstance(span.mark, Address)]


def with_starts(spans: Sequence[Span]) -> Iterator[tuple[int, Span]]:
    start = 0
    for span in spans:
        yield start, span
        start += len(span.text)


def excerpt(paragraph: Text, start: int, end: int) -> Text:
    """Return this stretch of the text, with the marks that lie wholly within it."""
    if (start, end) == (0, len(paragraph.text)):
        return paragraph
    spans = []
    for at, span in with_starts(spans_of(paragraph)):
        if at < end and (text := span.text[max(start - at, 0) : end - at]):
            spans.append(span if text == span.text else Span(text, span.styles))
    if isinstance(paragraph, Formatted):
        return replace(paragraph, text=paragraph.text[start:end], spans=tuple(spans))
    marks = [(at, span.mark) for at, span in with_starts(spans)]
    piece = replace(
        paragraph,
        text=paragraph.text[start:end],
        mentions=tuple(replace(mark, start=at) for at, mark in marks if isinstance(mark, Mention)),
        times=tuple(replace(mark, start=at) for at, mark in marks if isinstance(mark, LocalTime)),
    )
    if links_in(spans_of(piece)) == links_in(spans):
        return piece
    # Read by itself, part of an address would pass for a whole one.
    return Formatted(piece.text, piece.monospace, spans=tuple(spans))


def _placed(paragraph: Text) -> list[tuple[int, Mention | LocalTime]]:
    """Return where each mention and time starts, in order. No two overlap, and one that is not there is left out."""
    text = paragraph.text
    placed: dict[int, Mention | LocalTime] = {}

    def is_free(start: int, label: str) -> bool:
        return all(start + len(label) <= at or at + len(mark.label) <= start for at, mark in placed.items())

    def place_as_told(mark: Mention | LocalTime) -> bool:
        # Blanking a secret in a stored card moves the text that follows it.
        if mark.start is None or not (text.startswith(mark.label, mark.start) and is_free(mark.start, mark.label)):
            return False
        placed[mark.start] = mark
        return True

    kinds: list[Sequence[Mention | LocalTime]] = [paragraph.mentions, paragraph.times]
    for unplaced in [[mark for mark in kind if mark.label and not place_as_told(mark)] for kind in kinds]:
        end = 0
        for mark in unplaced:
            start = text.find(mark.label, end)
            while start >= 0 and not is_free(start, mark.label):
                start = text.find(mark.label, start + 1)
            if start >= 0:
                placed[start], end = mark, start + len(mark.label)
    return sorted(placed.items())
