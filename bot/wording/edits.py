"""Why an edit of a review was not taken."""

from collections.abc import Iterable

from handrail.adapters.messages import Card
from handrail.bot.wording.catalogue import Words, clip
from handrail.bot.wording.errors import in_own_words
from handrail.bot.wording.inputs import shape_phrase, why_invalid
from handrail.bot.wording.layout import note
from handrail.bot.wording.reviews import edit_usage
from handrail.runtime.errors import Problem
from handrail.runtime.ids import run_name
from handrail.storage.records.reviews import Review

SHOWN = 8


def not_editable(words: Words, review: Review) -> Card:
    changes = words.button(words("button.changes"), "changes", review.id)
    return note(words("refusal.not_editable", run=run_name(review.run_id)), buttons=(changes,))


def not_edited(words: Words, review: Review, causes: Iterable[str], field: str = "") -> Card:
    return note(*causes, words("control.nothing_changed"), edit_usage(words, review, field))


def invalid(words: Words, review: Review, found: list[Problem]) -> Card:
    return not_edited(words, review, [problem(words, review, each) for each in found[:SHOWN]], found[0].name)


def problem(words: Words, review: Review, found: Problem) -> str:
    name, given = clip(found.name, 40), clip(found.given, 80)
    if found.shape is None:
        return words("edit.fixed", name=name, names=words.names(list(review.editable)[:SHOWN], len(review.editable)))
    # Any text has the right shape, so only the complaint can say what is wrong with it, as with a URL.
    if complaint := clip(found.detail, 200) if found.shape.kind == "text" else why_invalid(found.shape, found.detail):
        return words("start.out_of_bounds", name=name, given=given, complaint=in_own_words(words, complaint))
    return words("start.invalid", name=name, shape=shape_phrase(words, found.shape), given=given)
