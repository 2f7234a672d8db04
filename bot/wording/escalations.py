"""A takeover that has waited too long, as its second role, its operators and its requester read of it."""

from collections.abc import Sequence
from dataclasses import replace

from handrail.adapters.messages import Card
from handrail.bot.wording import mentions
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note, paragraphs
from handrail.bot.wording.status import place_in_queue, title
from handrail.runtime.ids import run_name
from handrail.runtime.status import Summary
from handrail.storage.records.events import Event


def for_second_role(words: Words, event: Event, mentioned: Sequence[str], last_message: str, card: Card) -> Card:
    """Puts why they are asked at the top of the takeover's card."""
    why = words.sentences(_why(words, event), words("escalation.may_act", role=event.detail["to"]))
    many = words("escalation.many") * event.detail["is_last"]
    buttons = (*card.buttons, words.command_button("history", run_name(event.run_id)))
    buttons += (words.command_button("waiting"),) * event.detail["is_last"]
    card = replace(card, body=(*paragraphs(why, last_message), *card.body, *paragraphs(many)), buttons=buttons)
    return mentions.opening(words, mentioned, "escalation.mention", card)


def for_operators(words: Words, mentioned: Sequence[str], event: Event, *, is_held_by_anyone: bool) -> Card:
    role = event.detail["to"]
    outcome = words("escalation.goes_to" if is_held_by_anyone else "escalation.unheld", role=role)
    how = "" if is_held_by_anyone else words("unheld.how", name=words.role(role))
    card = note(words.sentences(_why(words, event), outcome), how)
    return mentions.closing(words, mentioned, "mention.needed", card)


def overdue(words: Words, event: Event, status: Summary) -> Card:
    """Tells a member that their takeover is taking long."""
    stands = words("escalation.no_reply_yet", who=words.person(status.owner)) if status.owner else ""
    stands = stands or words.sentences(words("escalation.not_taken_yet"), place_in_queue(words, status))
    asked = words("escalation.have_asked", role=status.escalated_to) if event.detail["has_asked"] else ""
    return Card(title(status), paragraphs(words.sentences(words("escalation.overdue"), stands, asked)))


def _why(words: Words, event: Event) -> str:
    values = {"run": run_name(event.run_id), "duration": words.duration(event.detail["seconds"])}
    if owner := event.detail["owner"]:
        return words("escalation.unanswered", who=words.person(owner), **values)
    return words("escalation.unclaimed", **values)
