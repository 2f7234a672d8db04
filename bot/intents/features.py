"""Turns a normalised message into the features that the linear model weighs."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from handrail.bot.intents.clauses import clause_features
from handrail.bot.intents.files import tables
from handrail.bot.intents.tokens import corrections, split, tokenise

_UNKNOWN = "_"
_SHORTEST_SPELLED_WORD = 4
_SHORTEST_STEM = 3
_MOST_PAIRED_CONCEPTS = 10


def _ngrams(items: Sequence[str], size: int) -> Iterator[str]:
    return map(" ".join, zip(*(items[start:] for start in range(size)), strict=False))


def _letter_trigrams(word: str) -> Iterator[str]:
    bounded = f"^{word}$"
    return (bounded[at : at + 3] for at in range(len(word)))


def is_small_talk(features: Sequence[str]) -> bool:
    """Return whether a message speaks of people or everyday life, and of no work."""
    personal = any(name in ("c:life", "c:they", "c:name", "c:mention") for name in features)
    return personal and not any(name in ("c:run", "c:work", "c:progress") for name in features)


def is_specific(features: Sequence[str]) -> bool:
    return any(name in (f"c:{_UNKNOWN}", "c:work", "c:document", "c:machine", "c:life") for name in features)


def is_question(features: Sequence[str]) -> bool:
    return "mood:asking" in features


class Features:
    """Describes a message by its words and by their concepts, so that what is learnt of "deploy" holds for "backup"."""

    def __init__(self) -> None:
        self._concepts: dict[tuple[str, ...], str] = {
            tuple(split(phrase)): concept
            for table in tables("concepts")
            for concept, phrases in table.items()
            for phrase in phrases.split()
        }
        self._prefixes = {phrase[:size] for phrase in self._concepts for size in range(1, len(phrase) + 1)}
        self._corrections = corrections(word for phrase in self._concepts for word in phrase)
        self._question_infixes = {word for table in tables("intents") for word in table.get("question_infixes", ())}
        self._endings: list[tuple[str, str]] = [
            pair for table in tables("intents") for pair in table.get("endings", {}).items()
        ]

    def extract(self, normalised: str) -> list[str]:
        """Return the distinct features in a fixed order, which keeps the sums of their weights reproducible."""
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
        """Replace the longest known phrase at each place with its concept. Adjacent unknown words count as one."""
        concepts: list[str] = []
        start = 0
        while start < len(words):
            concept, after = self._concept_by_form(words, start), start + 1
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

    def _concept_by_form(self, words: Sequence[str], at: int) -> str:
        """Guess the concept of an unlisted word from its ending, or from its being repeated to ask a question."""
        word = words[at]
        if at + 2 < len(words) and words[at + 2] == word and words[at + 1] in self._question_infixes:
            return "asks"
        for ending, concept in self._endings:
            if word.endswith(ending) and len(word) - len(ending) >= _SHORTEST_STEM:
                return concept
        return _UNKNOWN
