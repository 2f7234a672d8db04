"""Makes a name that anyone may have chosen safe to show, and compares names as a reader would."""

import re
import unicodedata
from functools import cache, lru_cache

from handrail.adapters.messages import TERMINAL
from handrail.adapters.registry import MODULES
from handrail.bot import locales

LONGEST_NAME = 40

_UNSEEN_CATEGORIES = {"Cc", "Cf", "Cn", "Co", "Cs"}
# Unicode counts these as letters, marks or symbols, but they show nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U000e0100-\U000e01ef]"
)
_MOST_MARKS_IN_A_ROW = 3
_FORMULA_OR_MENTION = "=+-@＝＋－＠ "
_LOOK_ALIKE_SCRIPTS = {"LATIN", "CYRILLIC", "GREEK", "ARMENIAN", "CHEROKEE"}


def cleaned(name: str) -> str:
    """Return the name on one line, with only what can be seen. It is empty if it would pass as "you" or as an id."""
    kept, marks = [], 0
    for character in _BLANK.sub("", unicodedata.normalize("NFC", name[: LONGEST_NAME * 10])):
        category = unicodedata.category(character)
        if character.isspace() or category not in _UNSEEN_CATEGORIES:
            marks = marks + 1 if category.startswith("M") else 0
            kept += [character] * (marks <= _MOST_MARKS_IN_A_ROW)  # A pile of accents covers the line above.
    line = " ".join("".join(kept).split()).lstrip(_FORMULA_OR_MENTION)
    if key_of(line) in _own_words() or _like_an_id().search(_folded(line)):
        return ""
    return line if len(line) <= LONGEST_NAME else line[: LONGEST_NAME - 1] + "…"


def words_in(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", _folded(name))


@lru_cache(4096)
def key_of(name: str) -> str:
    """Two names have the same key if they differ only in case, accents, width, spacing or punctuation."""
    return "".join(words_in(name)) or name


@lru_cache(4096)
def may_mislead(name: str) -> bool:
    """Whether it has one of the bot's words for a person, or a word that mixes alphabets whose letters look alike."""
    words = words_in(name)
    scripts = ({unicodedata.name(letter, "").partition(" ")[0] for letter in word} for word in words)
    # Where no spaces part the words, one may be anywhere in the name.
    has_own_word = any(own in words or (not own.isascii() and own in key_of(name)) for own in _own_words())
    return has_own_word or any(len(each & _LOOK_ALIKE_SCRIPTS) > 1 for each in scripts)


def _folded(text: str) -> str:
    return "".join(each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each)).casefold()


@cache
def _own_words() -> set[str]:
    """The keys of what messages say in place of a name."""
    tables = (locales.load(language, "messages/common")["who"] for language in locales.LANGUAGES)
    return {key_of(table[word]) for table in tables for word in ("you", "requester", "schedule")}


@cache
def _like_an_id() -> re.Pattern[str]:
    kinds = "|".join([*MODULES, TERMINAL, "token", "schedule", "model"])
    return re.compile(rf"(?:{kinds})\s*[:∶꞉ː]\s*\w")
