"""Tells a guest's answer from their other words. Nobody confirms it afterwards, so it makes no guess."""

import re

from handrail.bot.conversation.forms.filling import without_a_currency
from handrail.bot.conversation.phrases import pattern
from handrail.bot.conversation.text import fold, has_a_digit
from handrail.runtime.values.shapes import Shape
from handrail.runtime.values.typed import matching_choice

_NUMERIC = ("integer", "number")
_WRITTEN_WITH_DIGITS = (*_NUMERIC, "date", "datetime", "duration")
_ONE_NUMBER = re.compile(r"([^0-9]*?)(?<![a-z.,-])([0-9]+(?:\.[0-9]+)?)(?![a-z])([^0-9?]*)")
_FILLER = pattern("{around_a_number}")
_WORD = re.compile(r"[a-z]+|[^\W_]")


def value_in(shape: Shape, question: str, text: str) -> str:
    """Returns the number in "it's order #1001" if an order was asked for. Any other text is returned as it is."""
    if shape.kind not in (*_NUMERIC, "choice") or matching_choice(shape, text):
        return text
    if found := _ONE_NUMBER.fullmatch(fold(text := without_a_currency(text))):
        others = _WORD.findall(_FILLER.sub(" ", f"{found[1]} {found[3]}"))
        return found[2] if set(others) <= set(_WORD.findall(fold(question))) else text
    return text


def may_fit(shape: Shape, value: str) -> bool:
    """Whether the task should judge the value. A choice that it names is looked for first."""
    if shape.kind in _NUMERIC:
        return has_a_digit(value) and value.isascii() and len(value.split()) == 1
    if shape.kind in _WRITTEN_WITH_DIGITS:
        return has_a_digit(value)
    return not (shape.is_attached or shape.kind in ("boolean", "choice"))
