"""Turns a normalised message into the features that the linear model weighs."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations

from handrail.bot.intents.files import read_toml
from handrail.bot.intents.normaliser import RUN_ID

# A word, a number, or one character of any other script. Emoji and most punctuation say too little to keep.
_TOKEN = re.compile(rf"{RUN_ID}|[a-z]+|[0-9]+|[^\W_]|[?,=]")
_CLAUSE_BREAK = re.compile(r"[,.!;:]+ *(?=\w)")
_REPEATED_QUESTION_MARK = re.compile(r"\?[?! ]*")
_MENTION = re.compile(r"<?@[a-z0-9_]+>?[,:]?")
_UNKNOWN = "_"
_SHORTEST_CORRECTED_WORD = 4
_MOST_PAIRED_CONCEPTS = 10


def _tokens(text: str) -> list[str]:
    text = _REPEATED_QUESTION_MARK.sub("?", _CLAUSE_BREAK.sub(",", _MENTION.sub("", text)))
    return ["0" if token.isdigit() else token for token in _TOKEN.findall(text)]


def _ngrams(items: Sequence[str], size: int) -> Iterator[str]:
    return map(" ".join, zip(*(items[start:] for start in range(size)), strict=False))


def _slips(word: str) -> Iterator[str]:
    """The word with two letters swapped or one doubled, or, if it is long enough to stay itself, one dropped."""
    for at in range(1, len(word)):
        yield word[: at - 1] + word[at] + word[at - 1] + word[at + 1 :]
        yield word[: at + 1] + word[at:]
        if len(word) > 5:
            yield word[:at] + word[at + 1 :]


def is_small_talk(features: Sequence[str]) -> bool:
    """Whether a message speaks of people or everyday life, and of no work."""
    personal = any(name in ("c:life", "c:they", "c:name") for name in features)
    return personal and not any(name in ("c:run", "c:work", "c:progress") for name in features)


class Features:
    """Sees a message twice: as words, and as concepts, so that what is learnt of "deploy" holds for "备份" too."""

    def __init__(self) -> None:
        self._concepts: dict[tuple[str, ...], str] = {
            tuple(_tokens(phrase)): concept
            for concept, phrases in read_toml("concepts.toml").items()
            for phrase in phrases.split()
        }
        self._prefixes = {phrase[:size] for phrase in self._concepts for size in range(1, len(phrase) + 1)}
        words = sorted({word for phrase in self._concepts for word in phrase})
        self._corrections = {
            slip: word for word in words if len(word) >= _SHORTEST_CORRECTED_WORD for slip in _slips(word)
        } | {word: word for word in words}

    def extract(self, normalised: str) -> list[str]:
        """Distinct features in a fixed order, which keeps sums of their weights reproducible."""
        words = [self._corrections.get(token, token) for token in _tokens(normalised)]
        concepts = self._to_concepts(words)
        bounded_words, bounded_concepts = ["^", *words, "$"], ["^", *concepts, "$"]
        known = [concept for concept in dict.fromkeys(concepts) if concept != _UNKNOWN]
        features = [
            "bias",
            f"length:{len(concepts).bit_length()}",
            *(f"w:{word}" for word in words),
            *(f"w:{gram}" for gram in _ngrams(bounded_words, 2)),
            *(f"stem:{word[:4]}" for word in words if len(word) >= 4),
            *(f"c:{concept}" for concept in concepts),
            *(f"c:{gram}" for size in (2, 3) for gram in _ngrams(bounded_concepts, size)),
            *(f"pair:{first} {second}" for first, second in combinations(sorted(known[:_MOST_PAIRED_CONCEPTS]), 2)),
        ]
        return list(dict.fromkeys(features))

    def _to_concepts(self, words: Sequence[str]) -> list[str]:
        """Replace the longest known phrase at each place; a stretch of other words becomes one unknown."""
        concepts: list[str] = []
        start = 0
        while start < len(words):
            concept, after = _UNKNOWN, start + 1
            for end in range(start + 1, len(words) + 1):
                phrase = tuple(words[start:end])
                if phrase not in self._prefixes:
                    break
                if phrase in self._concepts:
                    concept, after = self._concepts[phrase], end
            if concept != "filler" and concepts[-1:] != [concept]:
                concepts.append(concept)
            start = after
        return concepts
