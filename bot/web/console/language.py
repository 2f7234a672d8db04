"""The reader's language, and the console's own labels in it."""

import re
import tomllib
from functools import cache
from importlib.resources import files

from handrail.bot.wording.catalogue import LANGUAGES

_PREFERENCE = re.compile(r"\s*([a-z]+)[\w-]*\s*(?:;\s*q=([01](?:\.[0-9]*)?)\s*)?")


def preferred(accept_language: str, default: str) -> str:
    matches = filter(None, map(_PREFERENCE.fullmatch, accept_language.lower().split(",")))
    weighed = [(match[1], float(match[2] or 1)) for match in matches if match[1] in LANGUAGES]
    language, weight = max(weighed, key=lambda pair: pair[1], default=(default, 1))
    return language if weight else default


@cache
def labels(language: str) -> dict[str, dict[str, str]]:
    return tomllib.loads(files("handrail.bot.web.console").joinpath(f"{language}.toml").read_text(encoding="utf-8"))
