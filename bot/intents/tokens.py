"""Cuts a normalised message into the words that the features are made of."""

import re
from collections.abc import Iterable, Iterator

from handrail.bot.intents.files import pattern
from handrail.bot.intents.normaliser import RUN_ID

# A token is a word, a number, one character of another script, an emoji, or one of the few marks that have meaning.
_TOKEN = re.compile(rf'{RUN_ID}|[a-z]+|[0-9]+|[^\W_]|[?,="@\u2300-\u2bff\U0001f300-\U0001faff]')
_REWRITES = [
    (re.compile(source), replacement)
    for source, replacement in (
        # A mention of the bot says nothing about the intent, but a mention of a colleague does.
        (r"<?@(?:[a-z0-9_]*bot|handrail[a-z0-9_]*)>?[,:]?", ""),
        (r"<?@[a-z0-9_]+>?[,:]?", "@ "),
        # Words quoted inside a message are not the writer's own request.
        (r'^["“「『]([^"“”「」『』]+)["”」』]$', r"\1"),
        (r'["“「『][^"“”「」『』]+["”」』]', '"'),
        (rf"[,.!;:]+ *(?=\w)|{pattern('comma')}", ","),
        (r"\?[?! ]*", "?"),
    )
]
_SHORTEST_CORRECTED_WORD = 4


def tokenise(text: str) -> list[str]:
    for rewrite, replacement in _REWRITES:
        text = rewrite.sub(replacement, text)
    return split(text)


def split(phrase: str) -> list[str]:
    return ["0" if token.isdigit() else token for token in _TOKEN.findall(phrase)]


def corrections(known_words: Iterable[str]) -> dict[str, str]:
    """Map each known word, and each likely typing mistake in it, to the word that was meant."""
    words = sorted(set(known_words))
    meant = {slip: word for word in words if len(word) >= _SHORTEST_CORRECTED_WORD for slip in _slips(word)}
    return meant | {word: word for word in words}


def _slips(word: str) -> Iterator[str]:
    """Yield the word with two letters swapped, with one doubled and, if it is a long word, with one dropped."""
    for at in range(1, len(word)):
        yield word[: at - 1] + word[at] + word[at - 1] + word[at + 1 :]
        yield word[: at + 1] + word[at:]
        if len(word) > 5:
            yield word[:at] + word[at + 1 :]
