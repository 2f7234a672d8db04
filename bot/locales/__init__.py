"""Everything that depends on a language, in one folder for each. Adding a folder adds the language."""

import re
import tomllib
import unicodedata
from functools import cache
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent

LANGUAGES = tuple(sorted(path.parent.name for path in FOLDER.glob("*/language.toml")))
DEFAULT = "en"
"""People type this language's command words, names and values whichever language they speak."""


@cache
def load(language: str, name: str) -> dict[str, Any]:
    """Read one of a language's files, such as `commands` or `messages/status`."""
    return tomllib.loads(FOLDER.joinpath(language, f"{name}.toml").read_text(encoding="utf-8"))


def message_files(language: str) -> list[str]:
    """Name the files that hold a language's messages, one for each feature, as `load` takes them."""
    return sorted(f"messages/{path.stem}" for path in FOLDER.joinpath(language, "messages").glob("*.toml"))


def language_of(text: str, *, understood: bool) -> str | None:
    """Return the language that a message is written in, or None if it does not show one.

    Another language wins over the default if the message starts in it, or has at least as many of its words. A single
    word of the default language counts only if it was `understood`, because it could as well be a name or a value.
    """
    other = other_language_in(text)
    rest, other_words = _word(other).subn(" ", text) if other else (text, 0)
    default_words = len(_word(DEFAULT).findall(unicodedata.normalize("NFKC", rest).casefold()))
    if other and (other_words >= default_words or _word(other).match(text)):
        return other
    return DEFAULT if default_words > 1 or (default_words and understood) else None


def other_language_in(text: str) -> str | None:
    """Return the language, apart from the default, that has the most words in the text. One word is enough."""
    counts = {language: len(_word(language).findall(text)) for language in LANGUAGES if language != DEFAULT}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


@cache
def _word(language: str) -> re.Pattern[str]:
    return re.compile(load(language, "language")["word"], 0 if language == DEFAULT else re.IGNORECASE)
