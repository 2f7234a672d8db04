"""Folds the many ways of typing a message into one."""

import re
import unicodedata

from handrail.bot.intents.files import tables

# This stands for any run id. It is in upper case, so that no folded text can spell it.
RUN_ID = "RUN"

_RUN_ID = re.compile(r"#?(?<![a-z0-9])r-?[0-9]+(?![a-z0-9])")
_SLASH_COMMAND = re.compile(r"^/(?:handrail )?([^\s@/]+)(?:@\w+)?(?= |$)")
_APOSTROPHE_IN_WORD = re.compile(r"(?<=[a-z])['’‘`](?=[a-z])")
_STRETCHED_LETTER = re.compile(r"([a-z])\1{2,}")
_WORD = re.compile(r"[a-z]+")
_INVISIBLE = "\u200b\u200c\u200d\u2060\ufe0e\ufe0f\ufeff"
_SKIN_TONES = "".join(map(chr, range(0x1F3FB, 0x1F400)))
_PUNCTUATION = {"❓": "?", "❔": "?", "¿": "?", "❗": "!", "❕": "!", "—": "-", "–": "-"}


def _standard_by_variant(section: str) -> dict[str, str]:
    listed = (pair for table in tables("spelling") for pair in table.get(section, {}).items())
    return {variant: standard for standard, variants in listed for variant in variants.split()}


class Normaliser:
    """Folds width, case, script, dialect, chat spellings and run ids. It keeps punctuation, which has meaning."""

    def __init__(self) -> None:
        characters = {pair[0]: pair[1] for table in tables("spelling") for pair in table.get("characters", "").split()}
        self._characters = str.maketrans(characters | _PUNCTUATION | dict.fromkeys(_INVISIBLE + _SKIN_TONES))
        self._words = _standard_by_variant("words")
        self._phrases = _standard_by_variant("phrases")
        self._phrase = re.compile("|".join(map(re.escape, sorted(self._phrases, key=len, reverse=True))))

    def normalise(self, text: str) -> str:
        text = unicodedata.normalize("NFKC", text).casefold().translate(self._characters)
        text = _SLASH_COMMAND.sub(r"\1", " ".join(text.split()))
        text = _STRETCHED_LETTER.sub(r"\1", _APOSTROPHE_IN_WORD.sub("", text))
        text = _RUN_ID.sub(RUN_ID, text)
        text = self._phrase.sub(lambda phrase: self._phrases.get(phrase[0], ""), text)
        return _WORD.sub(lambda word: self._words.get(word[0], word[0]), text)
