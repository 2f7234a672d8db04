"""Gives the values that were typed without names, as in `run refund 1002 40`, to a task's inputs in their order."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from handrail.adapters.messages import without_quotations
from handrail.bot.conversation.arguments import BadArguments, Unnamed, parse_values, plain_value
from handrail.bot.conversation.text import UNSPACED, name_among
from handrail.bot.intents.terms import terms_in
from handrail.runtime.task import Task
from handrail.runtime.values.codec import Unstorable
from handrail.runtime.values.typed import encode_given

MOST_WORDS_READ = 30

_MAY_HAVE_SPACES = ("text", "list", "datetime", "json")
_BLANK = re.compile("‹[^‹›]*›|…")


class Reading(NamedTuple):
    values: dict[str, str]
    is_sure: bool
    """The words can mean nothing else, so the run may start without being shown first."""
    is_a_sentence: bool = False
    """It has everyday words, as "for order 1002" does, so the order of its words may mean nothing."""


def read_inputs(task: Task, text: str, *, takes_paths: bool) -> Reading:
    """Raises `BadArguments`. With `takes_paths`, a file is given as its path, in its place like any other value."""
    reading, own = _read(task, text, takes_paths), without_quotations(text)
    if own == text or not reading.is_sure:
        return reading
    # Someone else's words may stand inside a value. If they give an input of their own, the sender must see it first.
    own_values = {name: without_quotations(value) for name, value in reading.values.items()}
    with suppress(BadArguments):
        return reading._replace(is_sure=_read(task, own, takes_paths).values == own_values)
    return reading._replace(is_sure=False)


def _read(task: Task, text: str, takes_paths: bool) -> Reading:
    named, unnamed = parse_values(text, task.inputs)
    left = [item for item in task.inputs.values() if item.name not in named]
    names = [item.name for item in left if takes_paths or not item.codec.shape.is_attached]
    values = dict(zip(names, (each.text for each in unnamed), strict=False))
    if blank := next((name for name, value in values.items() if _BLANK.fullmatch(value)), None):
        raise BadArguments("no_value", blank)
    if named and unnamed and parse_values(text[: unnamed[-1].start], task.inputs)[0]:
        # In `title=Chapter 2`, the quotes may have been forgotten.
        if [item.name for item in left if item.required] != list(values) or len(unnamed) > len(values):
            raise BadArguments("stray", text[unnamed[0].start :])
        return Reading(named | values, is_sure=False)
    places = zip([*names, *[""] * len(unnamed)], unnamed[:MOST_WORDS_READ], strict=False)
    is_a_sentence = any(_is_everyday(task, name, each) for name, each in places)
    fitting = [name for name in values if all_fit(task, {name: values[name]})]
    if len(unnamed) <= len(names) and len(fitting) == len(values):
        is_sure = not (is_a_sentence or _may_be_one_name(task, names, unnamed))
        return Reading(named | values, is_sure=is_sure, is_a_sentence=is_a_sentence)
    if not named and (joined := _with_words_joined(task, text, names, unnamed, only_last=is_a_sentence)):
        return Reading(joined, is_sure=False, is_a_sentence=is_a_sentence)
    if len(unnamed) > len(names) and (named or not is_a_sentence):
        raise BadArguments("too_many", text[unnamed[len(names)].start :])
    return Reading(named | values, is_sure=False, is_a_sentence=is_a_sentence)


def values_in_order(task: Task, text: str, names: Sequence[str]) -> dict[str, str]:
    """Return nothing unless each word has an input of its own."""
    with suppress(BadArguments):
        named, unnamed = parse_values(text, task.inputs)
        if not named and len(unnamed) <= len(names):
            return dict(zip(names, (each.text for each in unnamed), strict=False))
    return {}


def reordered(task: Task, text: str, values: dict[str, str]) -> dict[str, str]:
    """Where a loose request has its values side by side, as in "refund 1002 40", only their order tells them apart."""
    words = [word for word in re.split(r"[\s,，]+", text) if word]
    for start in range(len(words)):
        if len(values) > 1 and sorted(together := words[start : start + len(values)]) == sorted(values.values()):
            in_order = dict(zip((name for name in task.inputs if name in values), together, strict=True))
            is_labelled = any(name_among(task.inputs, word) for word in words[max(start - 1, 1) : start])
            return in_order if all_fit(task, in_order) and not is_labelled else values
    return values


def all_fit(task: Task, values: Mapping[str, str]) -> bool:
    """A file's path is checked when the file is read."""
    try:
        for name, value in values.items():
            if not (codec := task.inputs[name].codec).shape.is_attached:
                encode_given(codec, value)
    except (Unstorable, KeyError):
        return False
    return True


def is_whole(task: Task, values: Mapping[str, str]) -> bool:
    """Whether they fit, and nothing that must be typed is missing."""
    needed = (item.name for item in task.inputs.values() if item.required and not item.codec.shape.is_attached)
    return all(name in values for name in needed) and all_fit(task, values)


def _with_words_joined(
    task: Task, text: str, names: list[str], unnamed: list[Unnamed], *, only_last: bool
) -> dict[str, str]:
    """One text input takes the words that are left over: the last one with which every value fits."""
    for count in range(min(len(names), len(unnamed), MOST_WORDS_READ), 0, -1):
        if any(task.inputs[name].required for name in names[count:]):
            break
        for place in [count - 1] if only_last else reversed(range(count)):
            after = unnamed[len(unnamed) - (count - place - 1) :]
            joined = plain_value(text[unnamed[place].start : after[0].start if after else None])
            texts = [*(each.text for each in unnamed[:place]), joined, *(each.text for each in after)]
            values = dict(zip(names, texts, strict=False))
            if task.inputs[names[place]].codec.shape.kind in _MAY_HAVE_SPACES and all_fit(task, values):
                return values
    return {}


def _may_be_one_name(task: Task, names: list[str], unnamed: list[Unnamed]) -> bool:
    """In "Acme Corp", the second word is as likely part of the first value as it is an optional input's."""
    inputs = [(task.inputs[name], each) for name, each in zip(names, unnamed, strict=False)]
    is_a_word = [it.codec.shape.kind == "text" and each.text.isalpha() and not each.is_quoted for it, each in inputs]
    return any(all(is_a_word[at - 1 : at + 1]) and not inputs[at][0].required for at in range(1, len(inputs)))


def _is_everyday(task: Task, name: str, value: Unnamed) -> bool:
    """Whether the word may be part of a sentence and not a value, as "please" and an input's own name may."""
    is_free = not name or task.inputs[name].codec.shape.kind in ("text", "list", "path")
    if value.is_quoted or not (is_free or not all_fit(task, {name: value.text})):
        return False
    is_mixed = UNSPACED.search(value.text) and any(map(str.isdigit, value.text))
    is_a_word = value.text.rstrip("?!.").isalpha() or UNSPACED.search(value.text)
    is_filler = is_a_word and any(not term.weight for term in terms_in(value.text))
    return bool(is_mixed or is_filler or name_among(task.inputs, value.text))
