"""Sentences that notify the people whom they name."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from handrail.adapters.messages import Card, Mention, Text
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note
from handrail.bot.wording.marks import marked, paragraph
from handrail.runtime.ids import run_name
from handrail.storage.records.reviews import Review
from handrail.storage.records.runs import RunRecord

MOST_MENTIONED = 50
"""This keeps a message under the platforms' limits on markup."""


def mentioning(words: Words, people: Sequence[str], key: str, /, **values: Any) -> str:
    """Words a message whose `{names}` are these people."""
    named = replace(words, reader="")
    names = [marked(Mention(person, named.person(person))) for person in people[:MOST_MENTIONED]]
    return words(key, names=words.listing(names, len(people)), **values)


def opening(words: Words, people: Sequence[str], key: str, card: Card, /, **values: Any) -> Card:
    """Begins the card with a sentence that mentions these people, if there are any."""
    return replace(card, body=(paragraph(mentioning(words, people, key, **values)), *card.body)) if people else card


def closing(words: Words, people: Sequence[str], key: str, card: Card) -> Card:
    """Does as `opening`, but at the end, for a card whose first lines are the news."""
    return replace(card, body=(*card.body, paragraph(mentioning(words, people, key)))) if people else card


def mentioned_in(card: Card) -> list[str]:
    return [mention.person for text in card.body for mention in text.mentions]


def without_mentions(card: Card) -> Card:
    """The names stay, as plain text."""
    return replace(card, body=tuple(replace(text, mentions=()) for text in card.body))


def explaining_absence(words: Words, card: Card) -> Card:
    return replace(card, body=(*card.body, Text(words("mention.absent"))))


def explaining_escalation(words: Words, card: Card, review: Review) -> Card:
    values = {"duration": words.since(review.asked_at), "first": words.role(review.role), "role": review.escalate_to}
    return replace(card, body=(card.body[0], Text(words("mention.escalated", **values)), *card.body[1:]))


def unheld(words: Words, operators: Sequence[str], key: str, run: RunRecord, role: str) -> Card:
    """Tells operators that too few people hold a role that a run needs. The goal may be private, so is left out."""
    name = run_name(run.id)
    card = note(words(key, run=name, role=role), words("unheld.how", name=words.role(role)))
    return closing(words, operators, "mention.unheld", card)
