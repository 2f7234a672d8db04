"""The words and patterns in each language's `commands.toml`.

All languages are read at once, because people mix them within one message. The code holds the shape of a pattern and
its punctuation, and the locale files hold its words.
"""

import re
from collections.abc import Iterable

from handrail.bot.locales import DEFAULT, LANGUAGES, load

_NAME = re.compile(r"\{([a-z_]+)\}")
_GROUP = re.compile(r"(?<![\\\[])\((?!\?)")


def pattern(template: str, flags: int = 0) -> re.Pattern[str]:
    """Compile a regular expression in which `{name}` matches that phrase in any language."""
    return re.compile(_NAME.sub(lambda name: _any_of(each[name[1]] for each in _tables("phrases")), template), flags)


def patterns_by_verb(table: str) -> dict[str, re.Pattern[str]]:
    """Compile the `sentences` or the `guesses` of every command that has some."""
    tables = _tables(table)
    return {verb: re.compile(_any_of(each.get(verb, "") for each in tables)) for one in tables for verb in one}


def command_words() -> dict[str, tuple[str, str]]:
    """Map each command word to its verb and its language. The default language keeps a word that another shares."""
    return {
        word: (verb, language)
        for language in (*LANGUAGES, DEFAULT)
        for verb, words in load(language, "commands")["words"].items()
        for word in words.split()
    }


def _tables(name: str) -> list[dict[str, str]]:
    return [load(language, "commands")[name] for language in LANGUAGES]


def _any_of(alternatives: Iterable[str]) -> str:
    """A locale's parentheses are made not to capture, so that they cannot renumber the groups of the code."""
    return "(?:" + (_GROUP.sub("(?:", "|".join(filter(None, alternatives))) or "(?!)") + ")"
