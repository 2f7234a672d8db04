"""Folds the many ways of typing a message into one."""

import re
import unicodedata

from handrail.bot.intents.files import read_toml

# Upper case, so that no folded text can spell it.
RUN_ID = "RUN"

_RUN_ID = re.compile(r"#?(?<![a-z0-9])r-?[0-9]+(?![a-z0-9])")
_SLASH_COMMAND = re.compile(r"^/(?:handrail )?([^\s@/]+)(?:@\w+)?(?= |$)")
_APOSTROPHE_IN_WORD = re.compile(r"(?<=[a-z])['’‘`](?=[a-z])")
_STRETCHED_LETTER = re.compile(r"([a-z])\1{2,}")
_WORD = re.compile(r"[a-z]+")
_INVISIBLE = "\u200b\u200c\u200d\u2060\ufe0e\ufe0f\ufeff" + "".join(map(chr, range(0x1F3FB, 0x1F400)))  # and skin tones
_PUNCTUATION = {"。": ".", "、": ",", "❓": "?", "❔": "?", "¿": "?", "❗": "!", "❕": "!", "—": "-", "–": "-"}


def _standard_by_variant(table: dict[str, str]) -> dict[str, str]:
    return {variant: standard for standard, variants in table.items() for variant in variants.split()}


class Normaliser:
    """Folds width, case, script, dialect, chat spellings and run ids. Keeps punctuation, which carries sense."""

    def __init__(self) -> None:
        spelling = read_toml("spelling.toml")
        simplified = {pair[0]: pair[1] for pair in spelling["traditional"].split()}
        self._characters = str.maketrans(simplified | _PUNCTUATION | dict.fromkeys(_INVISIBLE))
        self._words = _standard_by_variant(spelling["words"])
        self._dialect = _standard_by_variant(spelling["dialect"])
        self._dialect_phrase = re.compile("|".join(sorted(self._dialect, key=len, reverse=True)))

    def normalise(self, text: str) -> str:
        text = unicodedata.normalize("NFKC", text).casefold().translate(self._characters)
        text = _SLASH_COMMAND.sub(r"\1", " ".join(text.split()))
        text = _STRETCHED_LETTER.sub(r"\1", _APOSTROPHE_IN_WORD.sub("", text))
        text = _RUN_ID.sub(RUN_ID, text)
        text = self._dialect_phrase.sub(lambda phrase: self._dialect[phrase[0]], text)
        return _WORD.sub(lambda word: self._words.get(word[0], word[0]), text)
