"""Chooses the reader's language, and gives the console's own labels in that language."""

import re

from handrail.bot.locales import LANGUAGES, load

_PREFERENCE = re.compile(r"\s*([a-z]+)[\w-]*\s*(?:;\s*q=([01](?:\.[0-9]*)?)\s*)?")


def preferred(accept_language: str, default: str) -> str:
    matches = filter(None, map(_PREFERENCE.fullmatch, accept_language.lower().split(",")))
    weighed = [(match[1], float(match[2] or 1)) for match in matches if match[1] in LANGUAGES]
    language, weight = max(weighed, key=lambda pair: pair[1], default=(default, 1))
    return language if weight else default


def labels(language: str) -> dict[str, dict[str, str]]:
    return load(language, "console")
