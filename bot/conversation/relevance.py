"""Scores how well the words of a message fit a run or a task."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from enum import Enum
from functools import cache
from itertools import pairwise

from handrail.bot.access.awaited import deciders
from handrail.bot.access.people import People
from handrail.bot.conversation.named_people import Named
from handrail.bot.intents.terms import COMMON, HALF_A_PAIR, LONE_CHARACTER, Term, keys_in, terms_in
from handrail.runtime.status import open_waits
from handrail.runtime.task import Task
from handrail.storage.records.calls import CallState
from handrail.storage.records.runs import RunRecord
from handrail.storage.tables import actions, calls, reviews, runs
from handrail.storage.transaction import Tx

TIED = 0.72
"""A run that scores this share of the best score may just as well be the one that is meant."""
MOST_READ = 15
"""Inputs, steps, receipts and reviews are read for this many runs, so that the cost has a ceiling."""
MOST_OF_A_KIND = 20
MOST_CHARACTERS = 400

_SLOT = re.compile(r"\{[^{}]*\}")
_JSON_SYNTAX = re.compile(r'"\w+":|[\[\]{}",]')
_SHORTEST_CORRECTED = 5


class Field(float, Enum):
    """A part of a run, and how much a word that is found there counts."""

    VALUE = 4.0
    """What sets it apart from the task's other runs: its inputs."""
    TASK = 3.0
    REQUESTER = 2.5
    DESCRIPTION = 1.6
    RECORD = 1.5
    """Its steps, errors, questions, receipts and result."""
    REVIEWER = 1.4


Fields = Mapping[Field, frozenset[str]]


@dataclass(frozen=True)
class Match:
    score: float
    found: dict[int, Field]
    """For the index of each term that was clearly found, the best field that has it."""
    touched: frozenset[int] = frozenset()
    """The indexes of the terms that share any key with it, however weak."""

    def has(self, *fields: Field) -> bool:
        return any(field in fields for field in self.found.values())


def match(terms: Sequence[Term], fields: Fields) -> Match:
    score, found, touched = 0.0, {}, []
    for index, term in enumerate(terms):
        hits = [(term.keys[key], field) for field, keys in fields.items() for key in keys.intersection(term.keys)]
        if not hits:
            continue
        score += term.emphasis * max(share * field.value for share, field in hits)
        touched.append(index)
        if clear := [field for share, field in hits if share >= term.clear_share > 0]:
            found[index] = max(clear, key=lambda field: field.value)
    # Where words have no spaces, two characters from a goal make a short form of it.
    keys = fields.get(Field.TASK, frozenset())
    for index, pair in enumerate(pairwise(terms)):
        is_short_form = pair[0].folded in keys and all(t.is_unspaced and t.weight and t.folded in keys for t in pair)
        if is_short_form and any(term.is_particular for term in pair) and not {index, index + 1} & found.keys():
            score += pair[0].emphasis * LONE_CHARACTER * Field.TASK.value
            found |= {index: Field.TASK, index + 1: Field.TASK}
    return Match(score, found, frozenset(touched))


def matching(text: str, candidates: Sequence[RunRecord]) -> list[RunRecord]:
    """Return the runs whose goal or task fits the text best, or none if no word of it fits."""
    terms = terms_in(text[:MOST_CHARACTERS])
    matches = [match(terms, {Field.TASK: keys_in(f"{run.task} {run.goal}")}) for run in candidates]
    scores = [each.score * any(terms[index].is_particular for index in each.found) for each in matches]
    best = max(scores, default=0)
    return [run for run, score in zip(candidates, scores, strict=True) if score == best > 0]


@cache
def task_fields(task: Task) -> Fields:
    choices = " ".join(str(choice) for item in task.inputs.values() for choice in item.codec.shape.choices)
    goals = " ".join([task.goal, *(each.goal for each in task.translations.values())])
    return {
        Field.TASK: keys_in(f"{task.name} {_SLOT.sub(' ', goals)}"),
        Field.DESCRIPTION: keys_in(f"{task.summary} {' '.join(task.inputs)} {choices}"),
    }


def fields_at_hand(run: RunRecord, task: Task | None, names: Sequence[Named]) -> Fields:
    """Return the fields that need no further read."""
    of_goal, position = keys_in(run.goal), run.position
    of_task = task_fields(task)[Field.TASK] if task else of_goal | keys_in(run.task)
    texts = [*position.planned_next, *position.unverified_latest, position.progress.note if position.progress else ""]
    if run.reason:
        texts += [run.reason.name, str(run.reason.detail.get("message", ""))]
    return {
        Field.VALUE: of_goal - of_task,
        Field.TASK: of_task,
        Field.REQUESTER: keys_of_people([run.requester], names),
        Field.DESCRIPTION: keys_in(f"{task.summary} {' '.join(task.inputs)}") if task else frozenset(),
        Field.RECORD: _keys_of(texts),
    }


def all_fields(tx: Tx, run: RunRecord, at_hand: Fields, people: People | None, names: Sequence[Named]) -> Fields:
    has, waits = runs.contents_of(tx, run.id), open_waits(tx, run, MOST_OF_A_KIND)
    texts = [call.name for call in calls.recent(tx, run.id, MOST_OF_A_KIND)]
    texts += [f"{call.name} {(call.detail or {}).get('text', '')}" for call in waits]
    texts += [call.name for call in calls.in_state(tx, run.id, CallState.RUNNING, MOST_OF_A_KIND)] * has.open_calls
    texts += actions.mentions(tx, run.id, "", MOST_OF_A_KIND) if has.actions else []
    texts.append(runs.result_start(tx, run.id, MOST_CHARACTERS) if run.state.final else "")
    asked = reviews.latest(tx, run.id, MOST_OF_A_KIND) if has.reviews else []
    deciding = [
        person
        for each in asked
        for person in each.approvers or (deciders(people, each, run.requester) if people else [])
    ]
    inputs = keys_in(_JSON_SYNTAX.sub(" ", runs.input_start(tx, run.id, MOST_CHARACTERS)))
    return {
        **at_hand,
        Field.VALUE: at_hand[Field.VALUE] | (inputs - at_hand[Field.TASK]),
        Field.RECORD: at_hand[Field.RECORD] | _keys_of(texts),
        Field.REVIEWER: keys_of_people(deciding, names) | _keys_of(role for each in asked for role in each.roles),
    }


def keys_of_people(people: Sequence[str], names: Sequence[Named]) -> frozenset[str]:
    """A person is known by their id on the platform, and by whichever of the message's `names` is theirs."""
    theirs = {name.key for name in names if not set(name.accounts).isdisjoint(people)}
    return _keys_of(person.partition(":")[2] or person for person in people[:MOST_OF_A_KIND]) | theirs


def corrected(terms: Sequence[Term], known: Collection[str]) -> list[Term]:
    """Let a word that nothing has stand for a known one that it begins, or that is a typing mistake away."""
    words = [key for key in known if key.isascii() and key.isalpha() and len(key) >= _SHORTEST_CORRECTED - 1]
    result = []
    for term in terms:
        is_unknown = term.is_particular and term.folded.isascii() and term.folded.isalpha()
        if is_unknown and len(term.folded) >= _SHORTEST_CORRECTED - 1 and term.keys.keys().isdisjoint(known):
            alike = [word for word in words if word[0] == term.folded[0]]
            near = [word for word in alike if word.startswith(term.folded)]
            if len(term.folded) >= _SHORTEST_CORRECTED:
                near += [word for word in alike if len(word) >= _SHORTEST_CORRECTED and term.folded.startswith(word)]
                near += [word for key in term.keys for word in get_close_matches(key, alike, 1, 0.82)]
            term = replace(term, keys=term.keys | dict.fromkeys(near, HALF_A_PAIR + COMMON))
        result.append(term)
    return result


def _keys_of(texts: Iterable[str]) -> frozenset[str]:
    return frozenset().union(*(keys_in(text[:MOST_CHARACTERS]) for text in texts))
