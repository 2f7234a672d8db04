"""How to edit a review, and why an edit was not taken."""

from collections.abc import Iterable, Mapping
from typing import Any

from handrail.adapters.messages import Card
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.errors import in_own_words
from handrail.bot.wording.inputs import shape_phrase, why_invalid
from handrail.bot.wording.layout import note
from handrail.bot.wording.reviews import edit_usage
from handrail.runtime.controls.edits import shapes_of
from handrail.runtime.errors import Problem
from handrail.runtime.ids import run_name
from handrail.runtime.values.field_types import as_typed
from handrail.storage.records.reviews import Review

SHOWN = 8


def how_to_edit(words: Words, review: Review, content: Mapping[str, Any]) -> Card:
    fields = [
        words(
            "edit.field",
            name=name,
            value=clip(as_typed(content[name]), 60) or words("checkpoint.none"),
            shape=shape_phrase(words, shape),
        )
        for name, shape in shapes_of(review).items()
    ]
    return note(words("edit.fields", run=run_name(review.run_id)), *fields, edit_usage(words, review))


def not_editable(words: Words, review: Review) -> Card:
    changes = words.button(words("button.changes"), "changes", review.id)
    return note(words("refusal.not_editable", run=run_name(review.run_id)), buttons=(changes,))


def not_edited(words: Words, review: Review, causes: Iterable[str]) -> Card:
    return note(*causes, words("control.nothing_changed"), edit_usage(words, review))


def problems(words: Words, review: Review, found: list[Problem]) -> list[str]:
    return [problem(words, review, each) for each in found[:SHOWN]]


def problem(words: Words, review: Review, found: Problem) -> str:
    name, given = clip(found.name, 40), clip(found.given, 80)
    if found.shape is None:
        return words("edit.fixed", name=name, names=words.names(list(review.editable)[:SHOWN], len(review.editable)))
    if complaint := why_invalid(found.shape, found.detail):
        return words("start.out_of_bounds", name=name, given=given, complaint=in_own_words(words, complaint))
    return words("start.invalid", name=name, shape=shape_phrase(words, found.shape), given=given)
