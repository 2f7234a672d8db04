"""Cuts text into the terms by which a message is compared with runs and tasks.

A term is a word or, in a script without spaces, one character. Two texts match where they share a key: a word's
stem, a pair of characters, or the name of a group of synonyms. No dictionary of the language is needed.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache

from handrail.bot.intents.files import tables
from handrail.bot.intents.normaliser import RUN_ID, Normaliser

WHOLE_WORD = 1.0
SYNONYM = 0.7
HALF_A_PAIR = 0.5
ONE_CHARACTER_WORD = 0.35
"""A character that stands between everyday words is a word by itself."""
LONE_CHARACTER = 0.2
COMMON = 0.3
"""An everyday word counts for this much of a word that says something particular."""

_UNSPACED = r"[\u2e80-\u9fff\uac00-\ud7af]"
_LETTER = rf"(?:(?!{_UNSPACED})[^\W_])"
_TOKEN = re.compile(rf"{_UNSPACED}|{_LETTER}+(?:(?:[-_./:@+'’]|(?<=[0-9]),(?=[0-9]{{3}})){_LETTER}+)*")
_IS_UNSPACED = re.compile(_UNSPACED)
_PART = re.compile(r"[^\W\d_]+|[0-9]+(?:\.[0-9]+)*")
_POSSESSIVE = re.compile(r"['’]s$", re.IGNORECASE)
_DOUBLED = re.compile(r"([^aeiou])\1$")
_SHORTEST_STEM = 3
_LONGEST_PHRASE = 4
_SHORTEST_SLIP = 6
_MOST_DIVIDED = 2.5
"""The parts of a synonym share its weight, but each must still count for more than a lone character."""


@dataclass
class Term:
    text: str
    """As it was typed, without a possessive ending."""
    start: int
    end: int
    folded: str
    weight: float = 1.0
    """1 for a word that says something particular, `COMMON` for an everyday one, and 0 for one that is ignored."""
    keys: dict[str, float] = field(default_factory=dict)
    """Each key, with how much it counts to share it."""
    emphasis: float = 1.0

    @property
    def is_unspaced(self) -> bool:
        return bool(_IS_UNSPACED.match(self.text))

    @property
    def is_particular(self) -> bool:
        return self.weight == 1

    @property
    def has_synonyms(self) -> bool:
        return any(key.startswith("=") for key in self.keys)

    @property
    def clear_share(self) -> float:
        """The least that a shared key must count for the term itself to have been found. A lone character is less."""
        return self.weight * (LONE_CHARACTER + 0.05 if self.is_unspaced else 0.55)


class _Vocabulary:
    def __init__(self) -> None:
        self.normaliser = Normaliser()
        languages = tables("vocabulary")
        self._endings = sorted((end for each in languages for end in each["endings"].split()), key=len, reverse=True)
        self.ignored = {self._phrase(word, stemmed=False) for each in languages for word in each["ignored"].split()}
        self.common = {self._phrase(word) for each in languages for word in each["common"].split()}
        everyday = {word for each in languages for word in f"{each['ignored']} {each['common']}".split()}
        slips = {slip: word for word in sorted(everyday) for slip in _slips(word)}
        self.meant = {slip: word for slip, word in slips.items() if slip not in everyday}
        self.groups: dict[tuple[str, ...], list[str]] = {}
        for name, phrases in (group for each in languages for group in each["synonyms"].items()):
            for phrase in phrases.split():
                self.groups.setdefault(self._phrase(phrase), []).append(f"={name}")

    def stem(self, word: str) -> str:
        if not word.isalpha():
            return word
        for _ in range(2):  # "registers" and "register" must end up the same.
            fitting = (end for end in self._endings if word.endswith(end) and len(word) - len(end) >= _SHORTEST_STEM)
            word = word.removesuffix(next(fitting, ""))
        return _DOUBLED.sub(r"\1", word) if len(word) > _SHORTEST_STEM else word

    def _phrase(self, phrase: str, *, stemmed: bool = True) -> tuple[str, ...]:
        words = _TOKEN.findall(phrase.replace("_", " "))
        return tuple(map(self.stem, words) if stemmed else words)


_vocabulary = cache(_Vocabulary)


def terms_in(text: str) -> list[Term]:
    """Return the terms of a text, with their places in its NFKC form."""
    terms = []
    for match in _TOKEN.finditer(unicodedata.normalize("NFKC", text)):
        typed = _POSSESSIVE.sub("", match[0])
        terms.append(Term(typed, match.start(), match.start() + len(typed), _fold(typed)))
    stems = [_stem(term.folded) for term in terms]
    _weigh(terms, stems)
    for index, (term, stem) in enumerate(zip(terms, stems, strict=True)):
        if term.is_unspaced:
            is_a_word = sum(each.is_particular for each in terms[max(index - 1, 0) : index + 2]) == term.weight == 1
            term.keys[stem] = ONE_CHARACTER_WORD if is_a_word else LONE_CHARACTER * term.weight
        elif term.weight:
            parts = [_stem(part) for part in _PART.findall(term.folded)]
            term.keys |= dict.fromkeys(parts, term.weight / max(len(parts), 1)) | {stem: WHOLE_WORD * term.weight}
    for first, second in zip(terms, terms[1:], strict=False):
        if first.is_unspaced and second.is_unspaced and first.end == second.start:
            pair = first.folded + second.folded
            is_ignored = tuple(pair) in _vocabulary().ignored
            weight = max(first.weight, second.weight) * (1 if first.weight and second.weight else 0.6)
            first.keys[pair] = second.keys[pair] = HALF_A_PAIR * (weight or 0.1 * (not is_ignored))
    for start, end in _phrases(stems):
        for group in _vocabulary().groups.get(tuple(stems[start:end]), ()):
            for term in terms[start:end]:
                is_single = end - start == 1 and term.is_unspaced
                term.keys[group] = (
                    SYNONYM / min(end - start, _MOST_DIVIDED) * max(term.weight, COMMON) * (0.6 if is_single else 1)
                )
    return terms


@lru_cache(maxsize=4096)
def keys_in(text: str) -> frozenset[str]:
    """Return every key by which a message can match this text."""
    return frozenset(key for term in terms_in(text.replace("_", " ") + " " + text * ("_" in text)) for key in term.keys)


def normalised(text: str) -> str:
    return _vocabulary().normaliser.normalise(text)


def without_slips(text: str) -> str:
    """Mend an everyday word in which two letters have changed places."""
    return _PART.sub(lambda word: _vocabulary().meant.get(word[0], word[0]), text)


def _slips(word: str) -> list[str]:
    """A short word is too often another word when its letters are swapped."""
    is_long = word.isascii() and len(word) >= _SHORTEST_SLIP
    return [word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(1, len(word) - 1) if is_long]


def _weigh(terms: Sequence[Term], stems: Sequence[str]) -> None:
    """Give each term the weight of the longest listed phrase that it is part of."""
    vocabulary, start = _vocabulary(), 0
    while start < len(terms):
        size, weight = 1, 1.0
        for length in range(1, (_LONGEST_PHRASE if terms[start].is_unspaced else 1) + 1):
            words = tuple(term.folded for term in terms[start : start + length])
            stemmed = tuple(stems[start : start + length])
            if len(words) < length:
                break
            if words in vocabulary.ignored or (length == 1 and (words[0] == RUN_ID or " " in words[0])):
                size, weight = length, 0.0
            elif stemmed in vocabulary.common:
                size, weight = length, COMMON
            elif stemmed in vocabulary.groups:
                size, weight = length, 1.0
        for term in terms[start : start + size]:
            term.weight = weight
        start += size


def _phrases(stems: Sequence[str]) -> Iterator[tuple[int, int]]:
    for start in range(len(stems)):
        for end in range(start + 1, min(start + _LONGEST_PHRASE, len(stems)) + 1):
            yield start, end


@lru_cache(maxsize=16_384)
def _fold(word: str) -> str:
    return without_slips(normalised(word.replace(",", ""))) or word


@lru_cache(maxsize=16_384)
def _stem(word: str) -> str:
    return _vocabulary().stem(word)
