"""Cuts a card into parts that each fit one message."""

import unicodedata
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

from handrail.adapters.messages import Card, Text
from handrail.adapters.shared.markdown.paragraphs import formatted
from handrail.adapters.shared.spans import Formatted, excerpt, spans_of, with_starts
from handrail.text import scrub

PARAGRAPH_BREAK = "\n\n"
PLACEHOLDER = "…"
"""Shown where a platform insists on text and there is none."""
MAX_PARAGRAPHS = 40
"""Keeps a part under Slack's 50 blocks and Telegram's 100 entities."""
LABEL_LENGTH = 100

Measure = Callable[[str], int]

_JOINER = "\u200d"
_LONGEST_CLUSTER = 16


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def clip(text: str, limit: int, measure: Measure = utf16_length) -> str:
    if measure(text) <= limit:
        return text
    return text[: _fitting(text[:limit], limit - measure("…"), measure)] + "…"


def split_card(card: Card, *, limit: int, measure: Measure) -> list[Card]:
    """`measure` gives a text's size on the wire: the sum over its characters, each counting at least one.

    Markdown is read first, so that it is measured as it will be shown and a cut cannot break its formatting.
    """
    widest_character = max(measure("&"), measure("😀"))
    packer = _Packer(limit - LABEL_LENGTH * widest_character - len(PARAGRAPH_BREAK), measure)
    packer.add(Text(card.title), is_title=True)
    for paragraph in formatted(card.body):
        packer.add(paragraph)
    parts = packer.parts
    if not parts and (card.buttons or not card.files):
        parts = [Card()]
    if card.buttons:
        parts[-1] = replace(parts[-1], buttons=card.buttons)
    announced = len(parts) - 1 if card.buttons else 0
    parts += [Card(files=(file,)) for file in card.files]
    return [
        replace(part, silent=card.silent, broadcast=card.broadcast and number == announced)
        for number, part in enumerate(parts)
    ]


class _Packer:
    def __init__(self, capacity: int, measure: Measure) -> None:
        self.parts: list[Card] = []
        self._capacity = capacity
        self._measure = measure
        self._room = 0
        """The space left in the last part. It is 0 once that part is closed."""

    def add(self, paragraph: Text, *, is_title: bool = False) -> None:
        text = scrub(paragraph.text)
        if self._deserves_new_part(self._measure(text)):
            self._close_part()
        marks = [(at, at + len(span.text)) for at, span in with_starts(spans_of(paragraph)) if span.mark]
        start = 0
        while start < len(text):
            room = self._room or self._capacity
            end = start + len(_first_piece(text[start : start + room + 1], room, self._measure))
            for at, until in marks:  # A name, a time or an address stays whole, unless it is longer than a part.
                if at < end < until and self._measure(text[start:until]) <= room:
                    end = until
                elif at < end < until and (at > start or self._room):
                    end = at
            if text[start:end].strip():
                self._place(excerpt(paragraph, start, end), is_title)
            if (start := end) < len(text):
                self._room = 0

    def _deserves_new_part(self, size: int) -> bool:
        """A paragraph stays whole if it can, unless that would leave a title on its own."""
        if size <= self._room or not self.parts:
            return False
        return self._room < self._capacity // 4 or (size <= self._capacity and bool(self.parts[-1].body))

    def _close_part(self) -> None:
        """A heading at its end moves to the next part, to stay with what it heads."""
        self._room, body = 0, self.parts[-1].body
        if len(body) > 1 and isinstance(last := body[-1], Formatted) and last.is_heading:
            self.parts[-1] = replace(self.parts[-1], body=body[:-1])
            self._place(last, is_title=False)

    def _place(self, piece: Text, is_title: bool) -> None:
        if not self._room:
            self.parts.append(Card())
            self._room = self._capacity
        part = self.parts[-1]
        part = replace(part, title=piece.text) if is_title else replace(part, body=(*part.body, piece))
        self.parts[-1] = part
        left = self._room - self._measure(scrub(piece.text)) - len(PARAGRAPH_BREAK)
        self._room = max(left, 0) if len(part.body) < MAX_PARAGRAPHS else 0


def _fitting(text: str, room: int, measure: Measure) -> int:
    """Return how many leading characters fit."""
    if measure(text) <= room:
        return len(text)
    return bisect_right(range(1, len(text) + 1), room, key=lambda count: measure(text[:count]))


def _first_piece(text: str, room: int, measure: Measure) -> str:
    end = _fitting(text, room, measure)
    if end == len(text):
        return text
    after_line = text.rfind("\n", 0, end) + 1
    after_word = max(text.rfind(mark, end // 2, end) for mark in " \t。，；") + 1
    return text[: after_line or after_word or _between_clusters(text, end)]


def _between_clusters(text: str, end: int) -> int:
    """Step back so that an accent, a skin tone or a joined emoji stays with what it modifies."""
    for cut in range(end, max(end - _LONGEST_CLUSTER, 0), -1):
        modifies = unicodedata.category(text[cut]) in {"Mn", "Mc", "Me", "Sk"}
        if not modifies and _JOINER not in text[cut - 1 : cut + 1]:
            return cut
    return end
