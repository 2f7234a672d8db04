"""Cuts a normalised message into the words that the features are made of."""

import re
from collections.abc import Iterable, Iterator

from handrail.bot.intents.normaliser import RUN_ID

# A word, a number, one character of any other script, an emoji, or one of the few marks that carry sense.
_TOKEN = re.compile(rf'{RUN_ID}|[a-z]+|[0-9]+|[^\W_]|[?,="@\u2300-\u2bff\U0001f300-\U0001faff]')
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        # Calling the bot says nothing, but calling a colleague does.
        (r"<?@(?:[a-z0-9_]*bot|handrail[a-z0-9_]*)>?[,:]?", ""),
        (r"<?@[a-z0-9_]+>?[,:]?", "@ "),
        # Words quoted inside a message are not the writer's own request.
        (r'^["“「『]([^"“”「」『』]+)["”」』]$', r"\1"),
        (r'["“「『][^"“”「」『』]+["”」』]', '"'),
        # In Chinese chat a space does the work of a comma.
        (r"[,.!;:]+ *(?=\w)|(?<=[一-鿿]) (?=[一-鿿])", ","),
        (r"\?[?! ]*", "?"),
    )
]
_SHORTEST_CORRECTED_WORD = 4


def tokenise(text: str) -> list[str]:
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return split(text)


def split(phrase: str) -> list[str]:
    return ["0" if token.isdigit() else token for token in _TOKEN.findall(phrase)]


def corrections(known_words: Iterable[str]) -> dict[str, str]:
    """For each known word and each likely slip of it, the word that was meant."""
    words = sorted(set(known_words))
    meant = {slip: word for word in words if len(word) >= _SHORTEST_CORRECTED_WORD for slip in _slips(word)}
    return meant | {word: word for word in words}


def _slips(word: str) -> Iterator[str]:
    """The word with two letters swapped or one doubled, or, if it is long enough to stay itself, one dropped."""
    for at in range(1, len(word)):
        yield word[: at - 1] + word[at] + word[at - 1] + word[at + 1 :]
        yield word[: at + 1] + word[at:]
        if len(word) > 5:
            yield word[:at] + word[at + 1 :]
