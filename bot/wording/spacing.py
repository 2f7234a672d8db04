"""Fills in a message, keeping the marks of its values. Where words have no spaces, Latin text gets one on each side."""

import unicodedata
from collections.abc import Mapping
from functools import cache
from string import Formatter
from typing import Any

from handrail.adapters.shared.addresses import addresses_in
from handrail.bot.wording.marks import Marked, joined

_WIDE_PUNCTUATION = frozenset("，。：；？！、（）“”")


def fill(template: str, values: Mapping[str, Any]) -> str:
    return joined("", (_text(values[piece]) if is_a_value else piece for piece, is_a_value, _ in _pieces(template)))


def fill_evenly(template: str, values: Mapping[str, Any]) -> str:
    """Only the space beside each value changes. Values are never altered, and nor is a command in quotes."""
    parts: list[str] = []
    after_a_value = False
    for piece, is_a_value, is_quoted in _pieces(template):
        if not (piece := _text(values[piece]) if is_a_value else piece):
            continue
        if parts and not is_quoted:
            # A space between two values is a piece of its own, and the first value then counts as the left side.
            is_only_a_space = not after_a_value and parts[-1] == " " and len(parts) > 1
            left = parts[-1] if after_a_value else parts[-2] if is_only_a_space else parts[-1].rstrip(" ")
            right = piece if is_a_value else piece.lstrip(" ")
            gap = _gap(left[-1:], after_a_value or is_only_a_space, right[:1], is_a_value)
            if gap is not None:
                parts[-1], piece = joined("", ["" if is_only_a_space else left, gap]), right
        if after_a_value and _would_alter_an_address(parts[-1], piece):
            parts.append(" ")
        parts.append(piece)
        after_a_value = is_a_value
    return joined("", parts)


def _would_alter_an_address(value: str, following: str) -> bool:
    """An address may end in Chinese, and then only a space shows where the sentence resumes."""
    return "://" in value and not set(addresses_in(value)) <= set(addresses_in(value + following))


def _text(value: Any) -> str:
    return value if isinstance(value, Marked) else str(value)


@cache
def _pieces(template: str) -> list[tuple[str, bool, bool]]:
    pieces, depth = [], 0
    for literal, field, _, _ in Formatter().parse(template):
        pieces.append((literal, False, depth > 0))
        depth += literal.count("“") - literal.count("”")
        pieces += [(field, True, depth > 0)] if field else []
    return pieces


def _gap(left: str, left_is_a_value: bool, right: str, right_is_a_value: bool) -> str | None:
    """Returns what belongs between two characters, or None to leave them as the message has them."""
    kinds = {_kind(left, left_is_a_value), _kind(right, right_is_a_value)}
    if "other" in kinds:
        return None
    if kinds == {"latin"}:
        return " " if left_is_a_value and right_is_a_value else None
    return " " if kinds == {"latin", "wide"} else ""


def _kind(character: str, is_in_a_value: bool) -> str:
    if character in _WIDE_PUNCTUATION:
        return "punctuation"
    if character.isalpha() and unicodedata.east_asian_width(character) == "W":
        return "wide"
    return "latin" if character.isalnum() or (is_in_a_value and "!" <= character <= "~") else "other"
