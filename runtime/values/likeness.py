"""Recognises a value among an action's arguments in the forms that tasks give it: as it is, in cents or as text."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from math import inf
from typing import Any, NamedTuple

TELLING_CHARACTERS = 16
"""Shorter text could be inside other text by chance."""

_NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?"
_AMOUNT = re.compile(rf"[$€£¥]? ?({_NUMBER})(?: ?[A-Z]{{3}})?")


class Part(NamedTuple):
    key: str
    """The key of the innermost dict that it is in, or nothing if it is in none."""
    value: Any


def parts_of(values: Iterable[Any], key: str = "") -> Iterator[Part]:
    """Yields these plain values and everything inside them."""
    for value in values:
        yield Part(key, value)
        if isinstance(value, dict):
            for name, item in value.items():
                yield from parts_of([item], str(name))
        elif isinstance(value, list | tuple):
            yield from parts_of(value, key)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def likeness(value: Any, wanted: Any, field: str) -> float:
    """Returns 0 unless `value` is a form of the field's value `wanted`. A closer form gives a higher number."""
    if is_number(wanted):
        numbers, exact = set(_numbers_in(value, field)), Decimal(str(wanted))
        if exact in numbers:
            return inf
        if not exact.is_finite() or abs(exact.adjusted()) > 30:  # that is no money, and too long to multiply
            return 0
        # A float's cents may be a little short, and a ledger takes a refund as a negative amount.
        return not {abs(exact), abs(exact) * 100, abs(int(wanted * 100))}.isdisjoint(map(Decimal.copy_abs, numbers))
    if isinstance(value, bool) == isinstance(wanted, bool) and value == wanted:
        return inf
    if not isinstance(value, str):
        return 0
    text = str(wanted)
    if text in (value, value.rpartition("=")[2]):
        return inf
    return len(text) if len(text) >= TELLING_CHARACTERS and text in value else 0


def _numbers_in(value: Any, field: str) -> Iterator[Decimal]:
    """Text counts if it is an amount, or sets the field as JSON and URLs do. A number in a sentence does not."""
    if is_number(value):
        yield Decimal(str(value))
    elif isinstance(value, str):
        whole = _AMOUNT.fullmatch(value.rpartition("=")[2])
        named = re.findall(rf"""{re.escape(field)}\w{{0,20}}(?:=|["']: ?)["']?({_NUMBER})""", value)
        yield from (Decimal(text.replace(",", "")) for text in [*named, *(whole.groups() if whole else ())])
