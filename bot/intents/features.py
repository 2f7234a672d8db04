"""Turns a normalised message into the features that the linear model weighs."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from handrail.bot.intents.clauses import clause_features
from handrail.bot.intents.files import read_toml
from handrail.bot.intents.tokens import corrections, split, tokenise

_UNKNOWN = "_"
_SHORTEST_SPELLED_WORD = 4
_MOST_PAIRED_CONCEPTS = 10


def _ngrams(items: Sequence[str], size: int) -> Iterator[str]:
    return map(" ".join, zip(*(items[start:] for start in range(size)), strict=False))


def _letter_trigrams(word: str) -> Iterator[str]:
    bounded = f"^{word}$"
    return (bounded[at : at + 3] for at in range(len(word)))


def _concept_by_form(words: Sequence[str], at: int) -> str:
    """What the form of an unlisted word gives away: "patched", "copying", or the question in "顺不顺"."""
    word = words[at]
    if words[at + 1 : at + 3] in (["不", word], ["没", word]):
        return "asks"
    if len(word) > 4 and word.endswith("ed"):
        return "participle"
    return "gerund" if len(word) > 5 and word.endswith("ing") else _UNKNOWN


def is_small_talk(features: Sequence[str]) -> bool:
    """Whether a message speaks of people or everyday life, and of no work."""
    personal = any(name in ("c:life", "c:they", "c:name", "c:mention") for name in features)
    return personal and not any(name in ("c:run", "c:work", "c:progress") for name in features)


def is_specific(features: Sequence[str]) -> bool:
    return any(name in (f"c:{_UNKNOWN}", "c:work", "c:document", "c:machine", "c:life") for name in features)


def is_question(features: Sequence[str]) -> bool:
    return "mood:asking" in features


class Features:
    """Sees a message twice: as words, and as concepts, so that what is learnt of "deploy" holds for "备份" too."""

    def __init__(self) -> None:
        self._concepts: dict[tuple[str, ...], str] = {
            tuple(split(phrase)): concept
            for concept, phrases in read_toml("concepts.toml").items()
            for phrase in phrases.split()
        }
        self._prefixes = {phrase[:size] for phrase in self._concepts for size in range(1, len(phrase) + 1)}
        self._corrections = corrections(word for phrase in self._concepts for word in phrase)

    def extract(self, normalised: str) -> list[str]:
        """Distinct features in a fixed order, which keeps sums of their weights reproducible."""
        words = [self._corrections.get(token, token) for token in tokenise(normalised)]
        long_words = [word for word in words if len(word) >= _SHORTEST_SPELLED_WORD]
        concepts = self._to_concepts(words)
        bounded_words, bounded_concepts = ["^", *words, "$"], ["^", *concepts, "$"]
        known = [concept for concept in dict.fromkeys(concepts) if concept != _UNKNOWN]
        features = [
            "bias",
            f"length:{len(concepts).bit_length()}",
            *(f"w:{word}" for word in words),
            *(f"w:{gram}" for gram in _ngrams(bounded_words, 2)),
            *(f"stem:{word[:4]}" for word in long_words),
            *(f"abc:{gram}" for word in long_words if word not in self._corrections for gram in _letter_trigrams(word)),
            *(f"c:{concept}" for concept in concepts),
            *(f"c:{gram}" for gram in _ngrams(bounded_concepts, 2)),
            *(f"pair:{first} {second}" for first, second in combinations(sorted(known[:_MOST_PAIRED_CONCEPTS]), 2)),
            *clause_features(concepts),
        ]
        return list(dict.fromkeys(features))

    def _to_concepts(self, words: Sequence[str]) -> list[str]:
        """Replace the longest known phrase at each place; a stretch of other words becomes one unknown."""
        concepts: list[str] = []
        start = 0
        while start < len(words):
            concept, after = _concept_by_form(words, start), start + 1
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
