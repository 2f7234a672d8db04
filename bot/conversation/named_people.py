"""Finds the people whom typed words mean. Anyone can take any name, so a match never proves who someone is."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from handrail.adapters.messages import Place
from handrail.bot.access.directory import Directory
from handrail.bot.access.display_names import key_of, words_in
from handrail.bot.access.people import People
from handrail.bot.conversation.text import UNSPACED, narrow, unquoted
from handrail.bot.intents.files import tables
from handrail.bot.intents.terms import Term
from handrail.runtime.roles import MEMBER

_MOST_TERMS = 6
_POSSESSIVE = re.compile(r"['’]s\b")


class Named(NamedTuple):
    text: str
    """As it was typed."""
    accounts: list[str]
    terms: range
    """The indexes of its terms in the message."""

    @property
    def key(self) -> str:
        """No word has this key, so only the runs of these people match it."""
        return f"@{key_of(self.text)}"


def called(directory: Directory, typed: str, among: Iterable[str]) -> list[str]:
    """Return those whose whole name this is or, if there are none, those who may be called this for short."""
    key, accounts = key_of(unquoted(typed)), list(among)
    whole = [each for each in accounts if (name := directory.name_of(each)) and key_of(name) == key]
    return whole or [each for each in accounts if key in _short_forms(directory.name_of(each))]


def is_a_members_name(people: People, typed: str) -> bool:
    """Strangers are left out, so that none can change what a message means by taking its words for a name."""
    return bool(called(people.directory, typed, people.holders_of(MEMBER)))


def one_each(people: People, accounts: Iterable[str], beside: str) -> list[str]:
    """Keep one of each person's linked accounts, by preference that on the same platform as `beside`."""
    kept: dict[str, str] = {}
    for account in sorted(accounts, key=lambda each: Place(each).platform != Place(beside).platform):
        kept.setdefault(people.person_of(account), account)
    return list(kept.values())


def named_in(
    text: str, terms: Sequence[Term], directory: Directory, among: Iterable[str], of_tasks: Collection[str]
) -> list[Named]:
    """Return each name or id in a message. `of_tasks` has the keys of the tasks' own words."""
    text, exact, short, ids = narrow(text), dict[str, list[str]](), dict[str, list[str]](), dict[str, list[str]]()
    for account in sorted(among):
        name, native = directory.name_of(account), Place(account).native_id
        exact.setdefault(key_of(name), []).append(account)
        for form in _short_forms(name):
            short.setdefault(form, []).append(account)
        for form in {key_of(account), key_of(native), f"{key_of(native)}s"}:
            ids.setdefault(form, []).append(account)

    def at(start: int) -> tuple[int, list[str]]:
        for end in range(min(start + _MOST_TERMS, len(terms)), start, -1):
            span = terms[start:end]
            key = key_of(text[span[0].start : span[-1].end])
            if key in ids and (span[0].is_unspaced or (len(span) == 1 and span[0].weight)):
                return end, ids[key]
            found = exact.get(key) or short.get(key) or exact.get(key[:-1] if key.endswith("s") else key)
            if found and _is_used_as_a_name(text, span, of_tasks, is_whole=key in exact):
                return end, found
        return start + 1, []

    names, start = [], 0
    while start < len(terms):
        end, accounts = at(start)
        if accounts:
            names.append(Named(text[terms[start].start : terms[end - 1].end], accounts, range(start, end)))
        start = end
    return names


def _is_used_as_a_name(text: str, span: Sequence[Term], of_tasks: Collection[str], *, is_whole: bool) -> bool:
    """Someone called Will or Refund must not change what "will the refund go out?" means."""
    first = span[0]
    has_no_other_meaning = [
        term.is_particular and not any(key in of_tasks for key in term.keys if len(key) > 1) for term in span
    ]
    if first.is_unspaced:
        is_a_word = all(term.has_synonyms for term in span) and not is_whole
        return len(span) > 1 and any(has_no_other_meaning) and not is_a_word
    is_written_as_one = first.text.istitle() and bool(text[: first.start].strip() or _POSSESSIVE.match(text, first.end))
    return is_written_as_one or any(has_no_other_meaning)


@lru_cache(maxsize=16_384)
def _short_forms(name: str) -> frozenset[str]:
    """Each word of a name. Where there are no spaces, the given name and the familiar forms of the family name."""
    forms = set()
    for word in words_in(name):
        for is_unspaced, letters in groupby(word, lambda letter: bool(UNSPACED.match(letter))):
            forms.add(part := "".join(letters))
            if is_unspaced and len(part) in (2, 3):
                familiar = [each for table in tables("vocabulary") for each in table.get("familiar_names", "").split()]
                forms |= {part[1:], *(form.format(part[0]) for form in familiar)}
    return frozenset(form for form in forms if len(form) > 1 and not form.isdigit())
