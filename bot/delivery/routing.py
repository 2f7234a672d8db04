"""Which messages an event becomes, and for which chats."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from handrail.adapters.messages import Card, Place
from handrail.bot.access.awaited import holders
from handrail.bot.delivery.attention import ends_a_long_run, leaves_something, needs_someone
from handrail.bot.delivery.escalations import OF_A_LONG_WAIT, EscalationRouter
from handrail.bot.delivery.event_messages import EventMessages, new_card, outgoing
from handrail.bot.delivery.followers import FollowerRouter
from handrail.bot.delivery.guests import GuestRouter
from handrail.bot.delivery.passed_on import OF_A_DELIVERY, ConversationRouter, DeliveryRouter, PassedOnRouter
from handrail.bot.delivery.payloads import pack
from handrail.bot.delivery.review_routing import OF_A_QUESTION, OF_A_REVIEW, ReviewRouter
from handrail.bot.delivery.shifts import ShiftRouter
from handrail.bot.delivery.takeover_routing import OF_A_PACKAGE, WHILE_HELD, TakeoverRouter
from handrail.bot.wording import mentions, notices, stop, takeovers, undo
from handrail.bot.wording import status as run_status
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note
from handrail.runtime.ids import run_name
from handrail.runtime.roles import OPERATOR, REQUESTER, is_a_person, standing_in
from handrail.runtime.state.notices import OUTCOMES
from handrail.runtime.task import CASE_TASK
from handrail.storage.records.chats import Outgoing, Purpose
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import Origin, State
from handrail.storage.tables import messages, reviews

SHOWN_UNREAD = 3

_STEERED = (EventKind.RESOLVED, EventKind.BUDGET_RAISED, EventKind.REWOUND, EventKind.FORKED)
_ONE_LINE = (
    EventKind.FREED,
    EventKind.LATE,
    EventKind.RUN_AGAIN,
    EventKind.HEARD_AGAIN,
    EventKind.OUTRAN_STOP,
    EventKind.REPORTED_END,
)
_PROGRESS = (
    EventKind.SAID,
    EventKind.RESTARTED,
    EventKind.RESUMED,
    EventKind.LATE,
    EventKind.RUN_AGAIN,
    EventKind.HEARD_AGAIN,
    EventKind.STOPPING,
)
"""These ask nothing of anyone and end nothing, so they make no sound."""


class EventRouter(EventMessages):
    """Words one event for each chat that should hear of it."""

    def messages(self) -> list[Outgoing]:
        conversation = ConversationRouter(self.tx, self.audiences, self.run, self.event, self.now)
        messages = list(conversation.followed_by_earlier(self._to_its_chats()))
        if self.run.guest_origin:
            messages += GuestRouter(self.tx, self.audiences, self.run, self.event, self.now).messages()
        if self.event.kind not in OUTCOMES:
            return messages
        router = FollowerRouter(self.tx, self.audiences, self.run, self.event, self.now)
        return router.added_to(messages, self.outcome)

    def outcome(self, words: Words) -> Card:
        """Words one of the `OUTCOMES` for a follower."""
        return run_status.answer(words, self.status) if self.event.kind is EventKind.HELD else self._news(words)

    def apologies(self) -> Iterator[Outgoing]:
        name = run_name(self.run.id)
        return self.to(self.audiences.of_run(self.run), lambda words: note(words("notice.unworded", run=name)))

    def _to_its_chats(self) -> Iterator[Outgoing]:
        run, kind = self.run, self.event.kind
        given = (self.tx, self.audiences, run, self.event, self.now)
        if kind is EventKind.ACCEPTED:
            return (new_card(run, self.words(place)) for place in self.audiences.of_run(run))
        if kind is EventKind.ASKED_FOR_AGAIN:
            return self._to_second_asker()
        if kind is EventKind.TAKEOVER_ASKED and run.task == CASE_TASK:  # It has nothing to stop first.
            return iter(())
        if kind in OF_A_QUESTION:
            return ReviewRouter(*given).about_question()
        if kind in OF_A_REVIEW:
            return ReviewRouter(*given).about_review()
        if kind is EventKind.RETITLED:
            return (self.update(review.question_id) for review in reviews.latest_edited(self.tx, run.id))
        if kind is EventKind.PASSED_ON:
            return PassedOnRouter(*given).messages()
        if kind in OF_A_DELIVERY:
            return DeliveryRouter(*given).messages()
        if kind in OF_A_LONG_WAIT:
            return EscalationRouter(*given).messages()
        if kind is EventKind.CLAIMED and "shift" in self.event.detail:
            return ShiftRouter(*given).messages()
        takeover = TakeoverRouter(*given)
        if kind in OF_A_PACKAGE:
            return takeover.about_package()
        return takeover.while_held() if kind in WHILE_HELD else self._about_run(takeover)

    def _about_run(self, router: TakeoverRouter) -> Iterator[Outgoing]:
        run, event, takeover = self.run, self.event, self.run.hold
        undone_from = run.undo.origin.model_dump() if run.undo and run.undo.origin else None
        places = self.audiences.of_run_and(
            run, event.detail.get("origin"), event.detail.get("forced_from"), undone_from
        )
        called = self._called()
        if run.guest_origin and not places and not takeover and leaves_something(event):  # no staff would hear of it
            places, called = self.audiences.of_operators(run), self.people.holders_of(OPERATOR)
        if takeover and self._concerns_operators():
            places = router.apart_from(places, router.theirs)
            if takeover.owner and needs_someone(event):
                owner = self.audiences.owner_of(run)
                called_there, called = [owner] if owner else self.people.holders_of(OPERATOR), []
            else:  # The requester may have no other chat than the operators'.
                called_there, called = ([], called) if places else (called, [])
            yield from self._calling(router.theirs, called_there, self._news_for_owner, under=router.under)
        elif event.kind in OUTCOMES:
            yield from router.sequel(places)
        # With no card to follow, it follows the message that asked.
        asked = run.origin.ref if run.origin and not run.origin.private and run.state.final else ""
        yield from self._calling(places, called, self._news, reply_to=asked if len(places) == 1 else "")
        if router.under and event.kind in (EventKind.CLOSED, EventKind.COMPLETED, EventKind.RESOLVED):
            yield self.update(router.under)

    def _called(self) -> list[str]:
        """Returns whom the event mentions in the run's own chat. Operators stand in for a schedule or a token."""
        run = self.run
        if run.undo and is_a_person(run.undo.by) and needs_someone(self.event):
            return [run.undo.by]
        if run.origin and needs_someone(self.event):
            return holders(self.people, standing_in(REQUESTER, run), run.requester)
        is_long = run.origin and ends_a_long_run(self.tx, run, self.event)
        return holders(self.people, REQUESTER, run.requester) if is_long else []

    def _calling(
        self, places: list[Place], people: list[str], word: Callable[[Words], Card], **about: Any
    ) -> Iterator[Outgoing]:
        """Someone who is not in the chat is written to in private only if the run is still waiting for them."""
        is_progress = self.event.kind in _PROGRESS
        is_needed = needs_someone(self.event) and self.event.kind is not EventKind.CLOSED
        why = "needed" if is_needed else "stopped" if self.event.kind is EventKind.STOPPED else "ended"

        def worded(words: Words, mentioned: Sequence[str]) -> Card:
            return mentions.closing(words, mentioned, f"mention.{why}", replace(word(words), silent=is_progress))

        is_waiting = self.event.kind in (EventKind.BLOCKED, EventKind.DEADLOCKED)
        to = [each for each in self.reaching(places, people) if is_waiting or not each.is_extra]
        return self.to_each(to, worded, **about)

    def _concerns_operators(self) -> bool:
        takeover, event = self.run.hold, self.event
        if not takeover or takeover.sends_all:
            return False
        if event.kind in (EventKind.BLOCKED, EventKind.FAILED, EventKind.REPORTED_END):
            # If it is what has begun a guest's takeover, that takeover's own post says it.
            return takeover.cause != "trouble" or 0 < takeover.id < event.id
        is_steering = event.kind in (EventKind.RESOLVED, EventKind.BUDGET_RAISED, EventKind.CLOSED, EventKind.FREED)
        return is_steering and event.actor == takeover.owner != ""

    def _news(self, words: Words) -> Card:
        event = self.event
        match event.kind:
            case EventKind.SAID:
                return notices.said(words, event)
            case EventKind.RESTARTED:
                return notices.restarted(words, event)
            case EventKind.RESUMED:
                return note(words("notice.resumed", run=run_name(event.run_id)))
            case kind if kind in _STEERED:
                return notices.steered(words, event, self.status)
            case EventKind.UNDO_BEGUN:
                return undo.begun(words, event)
            case EventKind.STOP_ASKED:
                return stop.asked(words, event, self.run.reporter)
            case EventKind.STOP_FORCED:
                return stop.forced(words, event)
            case kind if kind in _ONE_LINE:
                return notices.in_one_line(words, event)
            case EventKind.DEADLOCKED:
                return notices.deadlocked(words, event, self.status)
            case EventKind.STOPPING:
                return stop.under_way(words, event)
            case EventKind.STOPPED:
                return stop.report(words, event, self.status, self.effects)
            case EventKind.TAKEOVER_ASKED:
                return takeovers.asked(words, event)
            case EventKind.COMPLETED:
                unread = messages.after(self.tx, event.run_id, self.run.position.heard or 0, SHOWN_UNREAD)
                return notices.completed(words, self.status, unread)
        return notices.halted(words, event, self.status)

    def _news_for_owner(self, words: Words) -> Card:
        card = self._news(words)
        if self.run.state is State.HELD and self.event.kind in _STEERED:
            return takeovers.for_owner(words, self.run, card.body[0].text, self.status)
        return card

    def _to_second_asker(self) -> Iterator[Outgoing]:
        event = self.event
        if event.detail["origin"]:
            origin = Origin(**event.detail["origin"])
            place = Place(origin.chat, origin.thread)
            theirs = self.run.model_copy(update={"origin": origin, "requester": event.actor})
            words = self.audiences.words(theirs, place, self.now)
            about = {"purpose": Purpose.REPLY, "reply_to": "" if origin.private else origin.ref}
            yield outgoing(self.run, place, words, pack(notices.asked_for_again(words, event, self.status)), **about)
