"""Fills in a task's inputs from a loose request, such as "refund 30 on order 1020".

It is only a guess. Whatever it finds is shown to the person, who must press Start.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from string import Formatter

from handrail.bot.conversation import relevance
from handrail.bot.conversation.arguments import BadArguments, parse_arguments
from handrail.bot.conversation.relevance import Field
from handrail.bot.intents.files import inquiry_patterns, tables
from handrail.bot.intents.inquiry import Cue, Inquiry
from handrail.bot.intents.terms import Term, keys_in, terms_in
from handrail.runtime.task import Input, Task

_SIGNS = inquiry_patterns("values")
_MULTIPLIERS = {word: factor for language in tables("inquiries") for word, factor in language["multipliers"].items()}
_NUMBER = re.compile(r"([0-9][0-9,]*(?:\.[0-9]+)?)([a-z]{0,3})")
_MINUS = re.compile(r"(?<![0-9A-Za-z-])[-−][$€£¥]?$")
_MONEY = re.compile(rf"[$€£¥￥]? ?(?P<number>[0-9]+(?:\.[0-9]+)?) ?(?:{_SIGNS['currency'].pattern})?")
_EXPLICIT = re.compile(r"[^\W\d][\w-]*\s*=")
QUOTED = re.compile(r"[\"“「《]([^\"“”「」《》]+)[\"”」》]")
_NUMERIC = ("integer", "number")
_NOT_TYPED = ("choice", "boolean", "attachment", "attachments", "json")


@dataclass(frozen=True)
class _Phrase:
    """Words of the message that may be an input's value."""

    first: int
    last: int
    text: str
    number: str = ""
    is_name: bool = False
    """It looks like a name or an identifier, as "Acme", "v2" and anything in quotes do."""


def fill(
    task: Task,
    inquiry: Inquiry,
    examples: Mapping[str, Sequence[str]],
    *,
    names_only: bool,
    among: Collection[str] = (),
) -> dict[str, str]:
    """`examples` has each input's values in earlier runs. With `names_only`, ordinary words are never a value.

    `among` names the inputs that have just been asked for. Only those are then filled in, choices apart.
    """
    if explicit := _EXPLICIT.search(inquiry.text):
        with suppress(BadArguments):
            return parse_arguments(inquiry.text[explicit.start() :], task.inputs)
    terms, given, taken = inquiry.terms, {}, set[int]()
    for name, item in task.inputs.items():
        if chosen := _choice(item, inquiry):
            given[name] = chosen[0]
            taken |= chosen[1]
    fields = relevance.task_fields(task)
    of_task = relevance.match(relevance.corrected(terms, fields[Field.TASK]), fields).found
    taken |= {
        index
        for index, at in of_task.items()
        if at is Field.TASK or not (terms[index].is_unspaced or _is_capitalised(terms, index))
    }
    phrases = [each for each in _phrases(inquiry, taken, fields[Field.TASK]) if each.is_name or not names_only]
    open_inputs = [
        item
        for item in task.inputs.values()
        if item.codec.shape.kind not in _NOT_TYPED and item.name in (among or task.inputs)
    ]
    scored = [
        (_fit(task, item, phrase, inquiry, examples.get(item.name, ())), item, phrase)
        for item in sorted(open_inputs, key=lambda item: task.goal.find(f"{{{item.name}"))
        for phrase in phrases
    ]
    used: set[int] = set()
    for score, item, phrase in sorted(scored, key=lambda each: -each[0]):
        places = set(range(phrase.first, phrase.last + 1))
        if score >= (1 if item.required else 3) and item.name not in given and used.isdisjoint(places):
            given[item.name] = phrase.number if item.codec.shape.kind in _NUMERIC else phrase.text
            used |= places
    return given


def without_a_currency(text: str) -> str:
    """Return the number in "$40" or "40 euros". Any other text is returned as it is."""
    match = _MONEY.fullmatch(text.casefold())
    return match["number"] if match else text


def accounts_for(task: Task, inquiry: Inquiry, values: Mapping[str, str]) -> bool:
    """Whether every word that says something is one of the task's own, or is part of one of these values."""
    own = relevance.task_fields(task)[Field.TASK] | keys_in(" ".join(task.inputs).replace("_", " "))
    text = " ".join(values.values()).casefold()
    return all(not term.weight or _is_among(term, own) or term.text.casefold() in text for term in inquiry.terms)


def begins_with_its_verb(task: Task, inquiry: Inquiry) -> bool:
    own = [each for each in terms_in(task.name.replace("_", " "))[:1] + terms_in(task.goal)[:1] if each.weight]
    verbs, inputs = {key for each in own for key in each.keys}, keys_in(" ".join(task.inputs))
    first = [term for term in inquiry.terms if term.weight][:2]
    return any(inputs.isdisjoint(term.keys) and not verbs.isdisjoint(term.keys) for term in first)


def is_a_whole_request(task: Task, inquiry: Inquiry) -> bool:
    """Whether it can only be a request for this task, and not a value that happens to have the task's words in it."""
    values = fill(task, inquiry, {}, names_only=True) if begins_with_its_verb(task, inquiry) else {}
    return bool(values) and accounts_for(task, inquiry, values)


def _choice(item: Input, inquiry: Inquiry) -> tuple[str, set[int]] | None:
    """Return the choice that the message names most fully, and the terms that name it."""
    shape, found = item.codec.shape, []
    is_flag = shape.kind == "boolean" and Cue.DENIAL not in inquiry.cues
    for value, text in {"yes": item.name}.items() if is_flag else ((str(each), str(each)) for each in shape.choices):
        wanted = terms_in(text.replace("_", " "))
        said = relevance.corrected(inquiry.terms, keys_in(text))
        places = set(relevance.match(said, {Field.VALUE: keys_in(text)}).found)
        places |= {index for index, term in enumerate(said) if term.folded == text.casefold()}
        places = {index for index in places if not _SIGNS["denied"].search(inquiry.text[: said[index].start])}
        heard = frozenset(key for index in places for key in said[index].keys)
        share = len(relevance.match(wanted, {Field.VALUE: heard}).found) / max(len(wanted), 1)
        if share := 2 if places and text.casefold() in inquiry.text.casefold() else share:
            found.append((share, len(text), value, places))
    share, _, value, places = max(found, default=(0, 0, "", set[int]()), key=lambda each: each[:2])
    return (value, places) if share > 0.5 else None


def _phrases(inquiry: Inquiry, taken: set[int], task_keys: frozenset[str]) -> Iterator[_Phrase]:
    terms, text = inquiry.terms, inquiry.text
    for quoted in QUOTED.finditer(text):
        if inside := [index for index, term in enumerate(terms) if quoted.start() <= term.start < quoted.end()]:
            yield _Phrase(inside[0], inside[-1], quoted[1], is_name=True)
            taken = taken | set(inside)
    words: list[int] = []
    for index, term in enumerate(terms):
        is_identifier = bool(re.search(r"[0-9@./_]", term.text)) and term.folded != "RUN"
        is_word = not is_identifier and index not in taken and (term.is_particular or _is_capitalised(terms, index))
        is_word = is_word or bool(words and _is_inside_a_name(inquiry, index, taken))
        is_joined = words and _are_one_name(inquiry, words[-1], index)
        if words and not (is_word and is_joined):
            yield from _trimmed(inquiry, words, task_keys)
            words = []
        words += [index] * is_word
        if is_identifier and (index not in taken or term.text.isdigit()):
            yield from _identifiers(inquiry, index)
    yield from _trimmed(inquiry, words, task_keys)


def _is_inside_a_name(inquiry: Inquiry, index: int, taken: set[int]) -> bool:
    """Where there are no spaces, an everyday character between two particular ones is usually part of the name."""
    term, following = inquiry.terms[index], inquiry.terms[index + 1 : index + 2]
    is_between = following and following[0].is_particular and following[0].is_unspaced and term.is_unspaced
    return bool(is_between) and taken.isdisjoint({index, index + 1}) and not _SIGNS["ends_a_name"].match(term.text)


def _are_one_name(inquiry: Inquiry, first: int, second: int) -> bool:
    terms = inquiry.terms
    gap = inquiry.text[terms[first].end : terms[second].start]
    if terms[first].is_unspaced or terms[second].is_unspaced:
        return not gap and terms[first].is_unspaced == terms[second].is_unspaced
    return gap in (" ", " & ") and (first == 0 or _is_capitalised(terms, first) == _is_capitalised(terms, second))


def _trimmed(inquiry: Inquiry, indexes: list[int], task_keys: frozenset[str]) -> Iterator[_Phrase]:
    """A character of the task's own words at either end is a verb more often than part of the value."""
    terms, kept = inquiry.terms, list(indexes)
    for end in (0, -1):
        while kept and terms[kept[end]].is_unspaced and terms[kept[end]].folded in task_keys:
            kept.pop(end)
    if kept and len(text := inquiry.text[terms[kept[0]].start : terms[kept[-1]].end]) > 1:
        is_name = _is_capitalised(terms, kept[-1]) or _SIGNS["instead"].search(inquiry.text[: terms[kept[0]].start])
        yield _Phrase(kept[0], kept[-1], text, is_name=bool(is_name))


def _identifiers(inquiry: Inquiry, index: int) -> Iterator[_Phrase]:
    term, after = inquiry.terms[index], inquiry.text[inquiry.terms[index].end :]
    number = ""
    if match := _NUMBER.fullmatch(term.text.casefold()):
        factor = _MULTIPLIERS.get(match[2] or after[:1], 1)
        number = match[1].replace(",", "")
        number = number if factor == 1 else f"{(Decimal(number) * factor).normalize():f}"
    if number and _MINUS.search(inquiry.text[: term.start]):
        number = f"-{number}"
    if number and (address := _SIGNS["address_after"].match(after)):
        yield _Phrase(index, index + len(address[0].split()), term.text + address[0], is_name=True)
    if number and (date := _SIGNS["date_after"].match(after)):
        yield _Phrase(index, index, term.text + date[0], is_name=True)
    elif not (number and _SIGNS["no_value_after"].match(after.casefold())):
        yield _Phrase(index, index, term.text, number, is_name=True)


def _fit(task: Task, item: Input, phrase: _Phrase, inquiry: Inquiry, examples: Sequence[str]) -> float:
    """Score how likely the phrase is to be this input's value. Below 1 it is not."""
    terms, is_numeric = inquiry.terms, item.codec.shape.kind in _NUMERIC
    if is_numeric and not phrase.number:
        return 0
    before, after = _labels(task, item.name)
    score = 1 + 0.5 * phrase.is_name + 0.3 * inquiry.asks_with(terms[phrase.first])
    previous, following = terms[max(phrase.first - 2, 0) : phrase.first], terms[phrase.last + 1 : phrase.last + 2]
    score += 3 * any(_is_among(term, before) for term in previous[-1:]) or any(_is_among(t, before) for t in previous)
    score += 2 * any(_is_among(term, after) for term in following)
    start, end = terms[phrase.first].start, terms[phrase.last].end
    is_amount = _SIGNS["amount_before"].search(inquiry.text[:start]) or _SIGNS["amount_after"].match(inquiry.text[end:])
    score += (3 if is_numeric else -3) * bool(phrase.number and is_amount) + 0.4 * (is_numeric and bool(phrase.number))
    score -= 0.8 * bool(_SIGNS["asker_after"].match(inquiry.text[end:]) and not phrase.is_name)
    if examples:
        score += 2 * any(_shape(each) == _shape(phrase.text) for each in examples) + 2 * (phrase.text in examples)
        has_digits = any(map(str.isdigit, phrase.text))
        score -= 2 * all(any(map(str.isdigit, each)) != has_digits for each in examples)
    return score


def _labels(task: Task, name: str) -> tuple[set[str], set[str]]:
    """Return the words that stand before and after this input in the goal. Its name may stand before it too."""
    parts = list(Formatter().parse(task.goal))
    before, after = terms_in(name.replace("_", " ")), []
    for (literal, field, _, _), following in zip(parts, [*parts[1:], ("",)], strict=True):
        if field == name:
            before, after = before + terms_in(literal)[-1:], terms_in(following[0] or "")[:1]
    first, second = ({key for term in side for key in (term.folded, *term.keys)} for side in (before, after))
    return first, second


def _is_among(term: Term, labels: Set[str]) -> bool:
    return term.folded in labels or not labels.isdisjoint(term.keys)


def _shape(value: str) -> str:
    """Return a pattern that values of one kind share, such as "a-9999" for "ORD-1002"."""
    return re.sub(r"[^\W\d]+(?: [^\W\d]+)*", "a", re.sub(r"[0-9]", "9", value))


def _is_capitalised(terms: Sequence[Term], index: int) -> bool:
    return index > 0 and terms[index].text[0].isupper() and len(terms[index].text) > 1 and terms[index].weight > 0
