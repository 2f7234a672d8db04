"""Which messages an event becomes, and for which chats."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from handrail.adapters.messages import Card, Place
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.followers import FollowerRouter
from handrail.bot.delivery.payloads import pack
from handrail.bot.wording import notices, reviews, stop, takeover_brief, takeovers
from handrail.bot.wording import status as run_status
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note, paragraphs
from handrail.runtime.ids import run_name
from handrail.runtime.state.notices import OUTCOMES
from handrail.runtime.status import Status, effects, status_of
from handrail.runtime.values.payloads import Question
from handrail.storage.records.actions import Effect
from handrail.storage.records.chats import Outgoing, Purpose
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.reviews import ReviewState
from handrail.storage.records.runs import Origin, RunRecord, State
from handrail.storage.tables import events, messages, runs
from handrail.storage.tables import reviews as review_table
from handrail.storage.transaction import Tx

EVERY_COPY = ""
"""Stands in for a chat, and means every chat that has a copy of the card when the update is queued."""
SHOWN_UNREAD = 3

_QUESTION_OPEN = (EventKind.ASKED, EventKind.REMINDED, EventKind.ANSWER_INVALID)
_QUESTION_ENDED = (EventKind.ANSWERED, EventKind.EXPIRED, EventKind.WITHDRAWN)
_REVIEW_OPEN = (EventKind.REVIEW_ASKED, EventKind.REVIEW_REMINDED)
_REVIEW_CHANGED = (EventKind.APPROVED, EventKind.REJECTED, EventKind.CHANGES_REQUESTED, EventKind.REVIEW_ENDED)
_STEERED = (EventKind.RESOLVED, EventKind.BUDGET_RAISED, EventKind.REWOUND, EventKind.FORKED)
_MENTIONED = (
    EventKind.FREED,
    EventKind.LATE,
    EventKind.RUN_AGAIN,
    EventKind.HEARD_AGAIN,
    EventKind.OUTRAN_STOP,
    EventKind.REPORTED_END,
)
_CHANGES_HANDS = (EventKind.CLAIMED, EventKind.RELEASED, EventKind.HANDED_BACK)
_WHILE_HELD = (*_CHANGES_HANDS, EventKind.UNCLAIMED, EventKind.NOTED, EventKind.PASSED_ON, EventKind.REST_RELEASED)


class EventRouter:
    """Words one event for each chat that should hear of it."""

    def __init__(self, tx: Tx, audiences: Audiences, run: RunRecord, event: Event, now: float) -> None:
        self._tx = tx
        self._audiences = audiences
        self._run = run
        self._event = event
        self._now = now

    def messages(self) -> list[Outgoing]:
        messages = list(self._to_its_chats())
        if self._event.kind not in OUTCOMES:
            return messages
        router = FollowerRouter(self._tx, self._audiences, self._run, self._event, self._now)
        return router.added_to(messages, self.outcome)

    def outcome(self, words: Words) -> Card:
        """Words one of the `OUTCOMES` for a follower."""
        return run_status.answer(words, self._status) if self._event.kind is EventKind.HELD else self._news(words)

    def _to_its_chats(self) -> Iterator[Outgoing]:
        run, event = self._run, self._event
        if event.kind is EventKind.ACCEPTED:
            return (new_card(run, self._words(place)) for place in self._audiences.of_run(run))
        if event.kind is EventKind.ASKED_FOR_AGAIN:
            return self._to_second_asker()
        if event.kind in _QUESTION_OPEN + _QUESTION_ENDED:
            return self._about_question()
        if event.kind in _REVIEW_OPEN + _REVIEW_CHANGED:
            return self._about_review()
        if event.kind in (EventKind.HELD, EventKind.PACKAGE_SENT, EventKind.PACKAGE_UNDELIVERED):
            return self._about_package()
        return self._about_takeover() if event.kind in _WHILE_HELD else self._about_run()

    def apologies(self) -> Iterator[Outgoing]:
        name = run_name(self._run.id)
        return self._to(self._audiences.of_run(self._run), lambda words: note(words("notice.unworded", run=name)))

    @cached_property
    def _status(self) -> Status:
        return status_of(self._tx, self._run)

    @cached_property
    def _effects(self) -> list[Effect]:
        return effects(self._tx, self._run.id, stop.MOST_IN_A_FILE)

    def _about_run(self) -> Iterator[Outgoing]:
        run, event, takeover = self._run, self._event, self._run.hold
        places = self._audiences.of_run_and(run, event.detail.get("origin"))
        if takeover and self._concerns_operators():
            theirs = self._audiences.of_owner(run)
            yield from self._to(theirs, self._news_for_owner, under=takeover.id or None)
            places = _other_than(places, theirs)
        # With no card to follow, it follows the message that asked.
        asked = run.origin.ref if run.origin and not run.origin.private and run.state.final else ""
        yield from self._to(places, self._news, reply_to=asked if len(places) == 1 else "")
        if takeover and takeover.id and event.kind is EventKind.CLOSED:
            yield self._update(takeover.id)

    def _concerns_operators(self) -> bool:
        takeover, event = self._run.hold, self._event
        if not takeover or takeover.sends_all:
            return False
        if event.kind in (EventKind.BLOCKED, EventKind.FAILED, EventKind.REPORTED_END):
            return True
        is_steering = event.kind in (EventKind.RESOLVED, EventKind.BUDGET_RAISED, EventKind.CLOSED, EventKind.FREED)
        return is_steering and event.actor == takeover.owner != ""

    def _news(self, words: Words) -> Card:
        event = self._event
        match event.kind:
            case EventKind.SAID:
                return notices.said(words, event)
            case EventKind.RESTARTED:
                return notices.restarted(words, event)
            case EventKind.RESUMED:
                return note(words("notice.resumed", run=run_name(event.run_id)))
            case kind if kind in _STEERED:
                return notices.steered(words, event, self._status)
            case EventKind.STOP_ASKED:
                return stop.asked(words, event, self._run.reporter)
            case kind if kind in _MENTIONED:
                return notices.mentioned(words, event)
            case EventKind.DEADLOCKED:
                return notices.deadlocked(words, event, self._status)
            case EventKind.STOPPING:
                return stop.under_way(words, event)
            case EventKind.STOPPED:
                return stop.report(words, event, self._status, self._effects)
            case EventKind.TAKEOVER_ASKED:
                return takeovers.asked(words, event)
            case EventKind.COMPLETED:
                unread = messages.after(self._tx, event.run_id, self._run.position.heard or 0, SHOWN_UNREAD)
                return notices.completed(words, self._status, unread)
        return notices.halted(words, event, self._status)

    def _news_for_owner(self, words: Words) -> Card:
        card = self._news(words)
        if self._run.state is State.HELD and self._event.kind in _STEERED:
            return takeovers.for_owner(words, card.body[0].text, self._status)
        return card

    def _about_question(self) -> Iterator[Outgoing]:
        event, asked = self._event, Question.of(self._event)
        places, about = self._audiences.of_question(self._run, asked.by), {"question_id": asked.question_id}
        if event.kind in _QUESTION_OPEN:
            yield from self._to(places, lambda words: notices.question(words, event, asked, self._run.goal), **about)
            return
        ended = {"purpose": Purpose.QUESTION_ENDED, **about}
        yield from self._to(places, lambda words: notices.ended_question(words, event, asked), **ended)
        if event.kind is EventKind.ANSWERED:
            yield from self._to(places, lambda words: note(notices.question_outcome(words, event)))

    def _about_review(self) -> Iterator[Outgoing]:
        tx, run, event = self._tx, self._run, self._event
        review = review_table.get(tx, event.detail["review"])
        places, own_chat = self._audiences.of_review(run, review), self._audiences.of_run(run)
        if event.kind in _REVIEW_CHANGED:
            yield self._update(review.question_id)
            is_at_rest = run.state in (State.STOPPED, State.HELD, State.BLOCKED, State.FAILED)
            if is_at_rest and event.detail.get("state") == ReviewState.EXPIRED:  # the task cannot say so itself
                yield from self._to(own_chat, lambda words: reviews.expired_at_rest(words, run))
            yield from self._to(own_chat if event.actor else [], lambda words: reviews.decided(words, event))
        elif review.state is ReviewState.OPEN and event.kind is EventKind.REVIEW_ASKED:
            yield from self._to(places, lambda words: reviews.cards(tx, words, run, review), question_id=event.id)
            yield from self._to(_other_than(own_chat, places), lambda words: reviews.waiting_note(words, run, review))
        elif review.state is ReviewState.OPEN:
            yield from self._to(places, lambda words: reviews.reminder(words, run, review), under=review.question_id)

    def _about_package(self) -> Iterator[Outgoing]:
        tx, run, kind = self._tx, self._run, self._event.kind
        held = self._event if kind is EventKind.HELD else events.find(tx, self._event.detail["hold"])
        assert held, "a takeover's id is that of an event"
        theirs = self._audiences.of_operators(run)
        askers = _other_than(self._audiences.of_run_and(run, held.detail["hold"]["origin"]), theirs)
        # Those who asked have a message of their own, which is brought up to date like a question's.
        request = events.last_of_kind(tx, run.id, EventKind.TAKEOVER_ASKED, before=held.id)
        asked: dict[str, Any] = {"question_id": request.id}
        if kind is EventKind.HELD:
            preface = "" if self._audiences.has_operators_channel else "takeover.no_channel"
            yield from self._to(theirs, partial(self._package, held, preface), question_id=held.id)
        else:
            asked["purpose"] = Purpose.QUESTION_ENDED
        for place in askers:
            hears_more = any(place.chat == own.chat for own in self._audiences.of_run(run))
            worded = partial(takeovers.for_requester, held=held, news=kind, status=self._status, hears_more=hears_more)
            yield from self._to([place], worded, **asked)
        if kind is EventKind.PACKAGE_UNDELIVERED:
            operators = _other_than(self._audiences.of_operators_in_private(), theirs)
            yield from self._to(operators, partial(self._package, held, "takeover.in_private"), question_id=held.id)
            is_reachable = Place(run.requester).platform == Place(run.origin.chat if run.origin else "").platform
            requester = self._audiences.of_run(run) if run.origin and run.origin.private else [Place(run.requester)]
            apology = partial(takeovers.undelivered, status=self._status, has_others=bool(operators))
            yield from self._to(_other_than(requester, operators) if is_reachable else [], apology)

    def _package(self, held: Event, preface: str, words: Words) -> tuple[Card, Card]:
        inputs = json.loads(runs.data(self._tx, held.run_id).input)
        card = takeover_brief.package(words, held, self._status, self._effects, inputs)
        body = (*paragraphs(preface and words(preface)), *card.body)
        return replace(card, body=body), takeovers.claim_card(words, self._run, held.id)

    def _about_takeover(self) -> Iterator[Outgoing]:
        run, event, kind = self._run, self._event, self._event.kind
        theirs, own_chat = self._audiences.of_owner(run), self._audiences.of_run(run)
        under = run.hold.id or None if run.hold else None

        def news(to_operators: bool | None) -> Callable[[Words], Card]:
            return lambda words: note(takeovers.news(words, event, to_operators=to_operators))

        def welcome(words: Words) -> Card:
            return takeovers.for_owner(words, takeovers.news(words, event, to_operators=True), self._status)

        if kind in _CHANGES_HANDS:
            yield self._update(event.detail["hold"])
        if kind is EventKind.PASSED_ON:
            origin = event.detail["origin"]
            heard_there = [Place(origin["chat"])] if origin and not origin["private"] else []
            if event.detail["to"] == "operators":
                yield from self._to(_other_than(theirs, heard_there), news(True), under=under)
            else:
                yield from self._to(_other_than(own_chat, heard_there), news(False))
        elif kind in (EventKind.UNCLAIMED, EventKind.RELEASED):
            # This does not go in the package's thread, which nobody is following.
            if run.state is State.HELD and run.hold and not run.hold.owner:
                yield from self._to(theirs, lambda words: takeovers.unclaimed(words, run, event))
            if kind is EventKind.RELEASED:
                yield from self._to(_other_than(own_chat, theirs), news(False))
        elif kind is not EventKind.NOTED:
            yield from self._to(theirs, welcome if kind is EventKind.CLAIMED else news(True), under=under)
            yield from self._to(_other_than(own_chat, theirs), news(False))
            if (was := event.detail.get("was")) and was != event.actor:
                places = self._audiences.of_operators(run)
                in_private = [place for place in places if place.chat == was]
                their_place = in_private or (places if self._audiences.has_operators_channel else [])
                yield from self._to(_other_than(their_place, theirs + own_chat), news(None), under=under)

    def _to_second_asker(self) -> Iterator[Outgoing]:
        event = self._event
        if event.detail["origin"]:
            origin = Origin(**event.detail["origin"])
            place = Place(origin.chat, origin.thread)
            theirs = self._run.model_copy(update={"origin": origin, "requester": event.actor})
            words = self._audiences.words(theirs, place, self._now)
            about = {"purpose": Purpose.REPLY, "reply_to": "" if origin.private else origin.ref}
            yield _outgoing(self._run, place, words, pack(notices.asked_for_again(words, event, self._status)), **about)

    def _to(
        self, places: list[Place], word: Callable[[Words], Card | tuple[Card, ...]], **about: Any
    ) -> Iterator[Outgoing]:
        for place in places:
            said = word(words := self._words(place))
            yield _outgoing(self._run, place, words, pack(said) if isinstance(said, Card) else pack(*said), **about)

    def _update(self, question_id: int) -> Outgoing:
        return update(self._run.id, question_id, EVERY_COPY, self._now)

    def _words(self, place: Place) -> Words:
        origin = self._event.detail.get("origin")
        return self._audiences.words(self._run, place, self._now, Origin(**origin) if origin else None)


def new_card(run: RunRecord, words: Words) -> Outgoing:
    origin = run.origin
    assert origin, "only a run that began in a chat has a card"
    outgoing = _outgoing(run, Place(origin.chat, origin.thread), words, "", purpose=Purpose.CARD)
    if not origin.private:
        outgoing.person = run.requester if Place(run.requester).platform == Place(origin.chat).platform else ""
        outgoing.reply_to = origin.ref
    return outgoing


def update(run_id: int, question_id: int, chat: str, now: float) -> Outgoing:
    return Outgoing(
        chat=chat, purpose=Purpose.UPDATE, run_id=run_id, question_id=question_id, language="en", created_at=now
    )


def updated_card(tx: Tx, words: Words, run: RunRecord, question_id: int) -> Card:
    """Returns what a copy of the card for that event should say now."""
    if review := review_table.asked_by(tx, question_id):
        return reviews.cards(tx, words, run, review)[-1]
    return takeovers.claim_card(words, run, question_id)


def _other_than(places: list[Place], excluded: list[Place]) -> list[Place]:
    return [place for place in places if all(place.chat != other.chat for other in excluded)]


def _outgoing(run: RunRecord, place: Place, words: Words, payload: str, **about: Any) -> Outgoing:
    where: dict[str, Any] = {"chat": place.chat, "thread": place.thread, "purpose": Purpose.NOTICE}
    return Outgoing(run_id=run.id, language=words.language, payload=payload, created_at=words.now, **where | about)
