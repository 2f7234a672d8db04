"""What the routers share: one event, and the ways to address a message about it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from handrail.adapters.messages import Card, Place
from handrail.bot.access.awaited import other_than
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.payloads import pack
from handrail.bot.delivery.recipients import Recipient, recipients
from handrail.bot.wording import mentions, stop
from handrail.bot.wording.catalogue import Words
from handrail.runtime.status import Status, effects, status_of
from handrail.storage.records.actions import Effect
from handrail.storage.records.chats import Outgoing, Purpose
from handrail.storage.records.events import Event
from handrail.storage.records.runs import Origin, RunRecord
from handrail.storage.transaction import Tx

EVERY_COPY = ""
"""Stands in for a chat, and means every chat that has a copy of the card when the update is queued."""

Cards = Card | tuple[Card, ...]
Wording = Callable[[Words], Cards]
MentioningWording = Callable[[Words, Sequence[str]], Cards]
"""It is also given the people whom this copy is to mention, who may be none."""


class EventMessages:
    def __init__(self, tx: Tx, audiences: Audiences, run: RunRecord, event: Event, now: float) -> None:
        self.tx = tx
        self.audiences = audiences
        self.people = audiences.people.as_of(tx)
        self.run = run
        self.event = event
        self.now = now

    @cached_property
    def status(self) -> Status:
        return status_of(self.tx, self.run)

    @cached_property
    def effects(self) -> list[Effect]:
        return effects(self.tx, self.run.id, stop.MOST_IN_A_FILE)

    def words(self, place: Place) -> Words:
        origin = self.event.detail.get("origin")
        return self.audiences.words(self.run, place, self.now, Origin(**origin) if origin else None)

    def reaching(self, places: Sequence[Place], accounts: Sequence[str]) -> list[Recipient]:
        """Returns these places, and what else it takes to reach these people. Whoever has just acted is left out."""
        others = other_than(self.people, list(accounts), self.event.actor)
        return recipients(self.tx, self.audiences, self.run, places, others)

    def to(self, places: Sequence[Place], word: Wording, **about: Any) -> Iterator[Outgoing]:
        """Mentions nobody. `about` has fields of the `Outgoing`."""
        return self.to_each([Recipient(place) for place in places], lambda words, _: word(words), **about)

    def to_each(self, to: Sequence[Recipient], word: MentioningWording, **about: Any) -> Iterator[Outgoing]:
        for recipient in to:
            words = self.words(recipient.place)
            said = word(words, recipient.mentioned)
            yield addressed(self.run, recipient, words, (said,) if isinstance(said, Card) else said, **about)

    def update(self, question_id: int) -> Outgoing:
        return update(self.run.id, question_id, EVERY_COPY, self.now)


def addressed(run: RunRecord | None, to: Recipient, words: Words, cards: Sequence[Card], **about: Any) -> Outgoing:
    cards = [replace(card, silent=card.silent or to.is_silent) for card in cards]
    if to.unless_in:
        cards[-1] = mentions.explaining_absence(words, cards[-1])
    if to.is_extra:
        about.pop("reply_to", None)
    return outgoing(run, to.place, words, pack(*cards), unless_in=to.unless_in, **about)


def outgoing(run: RunRecord | None, place: Place, words: Words, payload: str, **about: Any) -> Outgoing:
    where: dict[str, Any] = {"chat": place.chat, "thread": place.thread, "purpose": Purpose.NOTICE}
    run_id = run.id if run else None
    return Outgoing(run_id=run_id, language=words.language, payload=payload, created_at=words.now, **where | about)


def new_card(run: RunRecord, words: Words) -> Outgoing:
    origin = run.origin
    assert origin, "only a run that began in a chat has a card"
    card = outgoing(run, Place(origin.chat, origin.thread), words, "", purpose=Purpose.CARD)
    if not origin.private:
        card.person = run.requester if Place(run.requester).platform == Place(origin.chat).platform else ""
        card.reply_to = origin.ref
    return card


def update(run_id: int, question_id: int, chat: str, now: float) -> Outgoing:
    return Outgoing(
        chat=chat, purpose=Purpose.UPDATE, run_id=run_id, question_id=question_id, language="en", created_at=now
    )
