"""Rewrites a number that is spelt out in characters, so that it can be an input's value or find a run."""

import re

from handrail.bot.intents.files import inquiry_patterns, tables

_VALUES = {
    word: value for table in tables("inquiries") for word, value in (table["numbers"] | table["multipliers"]).items()
}
_LARGEST_PLACE = 10_000


def in_digits(text: str) -> str:
    return inquiry_patterns("values")["numeral"].sub(_in_digits, text)


def _in_digits(numeral: re.Match[str]) -> str:
    """A last digit with no place of its own takes the place after the one before it, unless a zero comes between."""
    total, digit, place = 0, 0, 10
    for value in map(_VALUES.__getitem__, numeral[0]):
        if value < 10:
            digit, place = value, place if value else 10
        elif value == _LARGEST_PLACE:
            total, digit, place = (total + digit) * value, 0, value
        else:
            total, digit, place = total + (digit or 1) * value, 0, value
    return str(total + digit * place // 10)
