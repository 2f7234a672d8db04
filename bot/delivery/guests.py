"""Which events a guest hears of. Their run has no `origin`, so no other router can find their chat."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from handrail.adapters.messages import Card, Place
from handrail.bot.access.guest_view import GuestView, Stage, view_of
from handrail.bot.delivery.event_messages import EventMessages, outgoing
from handrail.bot.delivery.payloads import pack
from handrail.bot.wording import guests as wording
from handrail.bot.wording.catalogue import Words
from handrail.runtime.roles import REQUESTER
from handrail.runtime.values.files import files_in
from handrail.runtime.values.payloads import Question
from handrail.storage.records.chats import Outgoing, Purpose
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import cards, message_links, notices, outbox
from handrail.storage.transaction import Tx

CARD_SECONDS = 3.0
"""A card is held back this long, or until its run has come to rest, so that other news can take its place."""

_OPENINGS = {EventKind.ASKED: "", EventKind.REMINDED: "guest.reminder", EventKind.ANSWER_INVALID: "guest.misfit"}
_MOVES = (EventKind.ACCEPTED, EventKind.ANSWERED, EventKind.TAKEOVER_ASKED)
_ENDINGS = (EventKind.COMPLETED, EventKind.CLOSED)


class GuestRouter(EventMessages):
    """The guest's card is their latest message about where the run stands. Every other change only edits it."""

    def messages(self) -> Iterator[Outgoing]:
        kind, detail, words = self.event.kind, self.event.detail, self._words
        if kind is EventKind.SAID:
            files, by_model = files_in(detail["files"]), bool(detail.get("by_model"))
            yield self._post(wording.said(words, self._view, detail["text"], files, by_model=by_model))
        elif kind in _OPENINGS and (asked := Question.of(self.event)).by == REQUESTER:
            opening = _OPENINGS[kind] and words(_OPENINGS[kind])
            yield self._post(wording.question(words, self._view, asked, opening), question_id=asked.question_id)
        elif kind in (EventKind.RESUMED, EventKind.HANDED_BACK):  # An edit would not tell them that it is their turn.
            for asked in self._view.questions[:1]:
                if asked.question_id < self.event.id:
                    again = wording.question(words, self._view, asked, words("guest.reminder"))
                    yield self._post(again, question_id=asked.question_id)
        elif kind is EventKind.TAKEOVER_OVERDUE and self.run.state is State.HELD:
            yield self._post(wording.overdue(words, self._view, has_asked=detail["has_asked"]))
        elif kind in _ENDINGS:
            yield self._post(wording.answer(words, self._view))

    @cached_property
    def _view(self) -> GuestView:
        return view_of(self.tx, self.run)

    @property
    def _words(self) -> Words:
        return self.audiences.words_for_guest(self.run, self.now)

    def _post(self, card: Card, **about: Any) -> Outgoing:
        return to_guest(self.run, self._words, card, **about)


def to_guest(run: RunRecord, words: Words, card: Card | None, **about: Any) -> Outgoing:
    """With no card, it posts the run's own, which is worded when it is sent."""
    origin = run.guest_origin
    assert origin, "it is a guest's run"
    about |= {"to_guest": True} | ({} if card else {"purpose": Purpose.CARD})
    return outgoing(run, Place(origin.chat, origin.thread), words, pack(card) if card else "", **about)


def plan_card(tx: Tx, run: RunRecord, event: Event, *, has_a_post: bool) -> None:
    """Holds back a new card after the guest's own move. Any other takeover edits the card, if it is in sight."""
    assert run.guest_origin, "it is a guest's run"
    is_their_move = event.actor == run.requester and event.kind in _MOVES
    if is_their_move or (event.kind is EventKind.TAKEOVER_ASKED and not _has_a_card_in_sight(tx, run)):
        cards.renew(tx, run.id, run.guest_origin.chat, due_at=event.at + CARD_SECONDS)
    elif has_a_post and cards.is_held_back(tx, run.id):
        cards.hold_back(tx, run.id)


def _has_a_card_in_sight(tx: Tx, run: RunRecord) -> bool:
    """It is out of sight under a question, or under the news of another run."""
    assert run.guest_origin, "it is a guest's run"
    last = message_links.latest(tx, run.guest_origin.chat, run.guest_origin.thread)
    is_covered = last and (last.question_id or last.run_id != run.id)
    return bool(cards.find(tx, run.id)) and not (is_covered or cards.is_held_back(tx, run.id))


def may_get_a_new_card(tx: Tx, run_id: int) -> bool:
    """If so, the old card is not edited, or it would for ever say what was true for a moment."""
    return bool(notices.pending_of_guests_run(tx, run_id, 1)) or cards.is_held_back(tx, run_id)


def release_card(tx: Tx, run: RunRecord, words: Words) -> None:
    """A question or an ending has a message of its own, which says all that the card would."""
    if run.state.final or view_of(tx, run).stage is Stage.ASKING:
        return cards.hold_back(tx, run.id)
    card = to_guest(run, words, None)
    cards.create(tx, run.id, card.chat)
    outbox.add(tx, card)
