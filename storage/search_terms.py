"""Turns text, names and times into the terms of the search index.

Both databases are given finished terms, so they find the same runs, and nothing that a user types is ever query syntax.
The terms are stored, so a change to how they are made needs a migration that marks every run as `unindexed`.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import pairwise

Query = list[tuple[str, ...]]
"""An entry matches if it has at least one term of every tuple."""

LONGEST_TERM = 64
PERIOD_BITS = (8, 12, 16, 20, 24)
"""A moment has a term for each period that it is in, from 2**8 seconds long to 2**24, which is half a year."""

_UNSPACED = "\u0e00-\u0eff\u3005\u3007\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
"""Thai, Lao, Japanese, Chinese and Korean, in which spaces do not mark the words."""
_SPACED = f"[^\\W_{_UNSPACED}]+"
_WORD = re.compile(f"([{_UNSPACED}]+)|({_SPACED}(?:[-_.@/:+]{_SPACED})*)")
_JOINT = re.compile("([-_.@/:+])")
_LETTERS_AND_NUMBER = re.compile(r"([a-z]+)([0-9]+)|([0-9]+)([a-z]+)")
_POSSESSIVE = re.compile(r"['\u2019]s\b")
_ACCENTS = re.compile("[\u0300-\u036f]")
_INFLECTED = re.compile(r"(.*[aeiouy].*?)(?:(?<!e)ed|ing)")


def of_text(text: str) -> set[str]:
    """Unspaced text gives each character and each pair of neighbours, so that it needs no dictionary."""
    terms: set[str] = set()
    for unspaced, word in set(_WORD.findall(_folded(text))):
        terms.update([*unspaced, *_pairs(unspaced)] if unspaced else _of_word(word))
    return terms


def query_for(typed: str) -> Query:
    """Each unspaced character must be found beside one of its neighbours, so a phrase's words may be found apart."""
    query: Query = []
    for unspaced, word in _WORD.findall(_folded(typed)):
        if pairs := _pairs(unspaced):
            query += [(pairs[0],), *pairwise(pairs[1:-1]), (pairs[-1],)]
        else:
            query += [(term,) for term in _of_word(word)] if word else [(unspaced,)]
    return list(dict.fromkeys(query))


@lru_cache(maxsize=4096)
def of_name(kind: str, name: str) -> str:
    """Returns the term for an exact value, such as a chat. No word's term starts with an underscore."""
    return f"_{kind}{blake2b(name.encode(errors='replace'), digest_size=6).hexdigest()}"


def of_moment(kind: str, moment: float) -> tuple[str, ...]:
    return _periods_around(kind, max(int(moment), 0) >> PERIOD_BITS[0] << PERIOD_BITS[0])


def covering(kind: str, since: float | None, until: float | None, earliest: float, latest: float) -> tuple[str, ...]:
    """Returns the fewest periods that cover the span, with minutes to spare. Nothing is stored beyond the last two."""
    shortest, longest = 1 << PERIOD_BITS[0], 1 << PERIOD_BITS[-1]
    first, last = max(int(earliest), 0), max(int(latest), 0)
    start = first // longest * longest if since is None or since <= first else int(since) // shortest * shortest
    end = last + longest if until is None or until > last else max(int(until), 0) // shortest * shortest + shortest
    terms = []
    while start < end and start <= last:
        bits = max(bits for bits in PERIOD_BITS if start % (1 << bits) == 0 and start + (1 << bits) <= end)
        terms.append(_of_period(kind, bits, start))
        start += 1 << bits
    return tuple(terms)


@lru_cache(maxsize=64)
def _periods_around(kind: str, second: int) -> tuple[str, ...]:
    return tuple(_of_period(kind, bits, second) for bits in PERIOD_BITS)


def _of_period(kind: str, bits: int, second: int) -> str:
    return f"_{kind}{bits}_{second >> bits:x}"


def _folded(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    return _POSSESSIVE.sub("", text.casefold())


def _pairs(characters: str) -> list[str]:
    return [first + second for first, second in pairwise(characters)]


@lru_cache(maxsize=8192)
def _of_word(word: str) -> tuple[str, ...]:
    """An identifier gives its parts and each pair of neighbours, so `1002` finds ORD-1002 and v2.3.1 is not v2.1.3."""
    if word.isalpha() or word.isdigit():
        return (_stem(word[:LONGEST_TERM]),)
    parts = list(_parts(word))
    # Plain words that are joined, as in follow-up, are the same as those words apart.
    pairs = [
        f"{first}_{second}"
        for (_, first), (joint, second) in pairwise(parts)
        if joint in (".", "@") or not (first.isalpha() and second.isalpha())
    ]
    return *pairs, *(_stem(part) for _, part in parts)


def _parts(word: str) -> Iterator[tuple[str, str]]:
    """Yields each part with the character before it. A part that mixes letters and digits like a hash stays whole."""
    pieces = ["", *_JOINT.split(word)]
    for joint, piece in zip(pieces[::2], pieces[1::2], strict=True):
        halves = _LETTERS_AND_NUMBER.fullmatch(piece)
        for part in filter(None, halves.groups()) if halves else [piece]:
            yield joint, part[:LONGEST_TERM]


def _stem(word: str) -> str:
    """Removes English plurals, -ed and -ing. A fuller stemmer would also take `production` for `product`."""
    if len(word) < 3 or not word.isalpha():
        return word
    if word[-1] == "s" and word[-2] != "s":
        word = word[:-1]
    if (inflected := _INFLECTED.fullmatch(word)) and len(inflected[1]) > 1:
        word = inflected[1] + "e" * (len(inflected[1]) == 2 and inflected[1][1] not in "aeiou")
    if len(word) > 3 and word[-1] == "e":
        word = word[:-1]
    if len(word) > 3 and word[-1] in ("s", word[-2]):
        word = word[:-1]
    return word[:-1] + "i" if word[-1] == "y" else word
