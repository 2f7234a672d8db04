"""Which messages the events of a review or a question become, for which chats, and whom they mention."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Card, Place
from handrail.bot.access.awaited import deciders, holders, one_each, other_than
from handrail.bot.access.people import is_local
from handrail.bot.delivery import repeats
from handrail.bot.delivery.audiences import besides
from handrail.bot.delivery.copies import QUESTION_ENDED
from handrail.bot.delivery.event_messages import EventMessages
from handrail.bot.delivery.recipients import MOST_CALLED, Recipient
from handrail.bot.wording import mentions, notices, reviews
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note
from handrail.runtime.roles import MEMBER, OPERATOR, REQUESTER
from handrail.runtime.values.payloads import Question
from handrail.storage.records.chats import Outgoing
from handrail.storage.records.events import EventKind
from handrail.storage.records.reviews import Review, ReviewState
from handrail.storage.records.runs import State
from handrail.storage.tables import events
from handrail.storage.tables import reviews as review_table

_QUESTION_OPEN = (EventKind.ASKED, EventKind.REMINDED, EventKind.ANSWER_INVALID)
_REVIEW_CHANGED = (EventKind.APPROVED, EventKind.REJECTED, EventKind.CHANGES_REQUESTED, EventKind.REVIEW_ENDED)
_AT_REST = (State.STOPPED, State.HELD, State.BLOCKED, State.FAILED)

OF_A_QUESTION = (*_QUESTION_OPEN, *QUESTION_ENDED)
OF_A_REVIEW = (EventKind.REVIEW_ASKED, EventKind.REVIEW_REMINDED, EventKind.REVIEW_ESCALATED, *_REVIEW_CHANGED)


class ReviewRouter(EventMessages):
    def about_question(self) -> Iterator[Outgoing]:
        run, event, asked = self.run, self.event, Question.of(self.event)
        places = self.audiences.of_question(run, asked.by)
        if event.kind not in _QUESTION_OPEN:
            yield self.update(asked.question_id)
            if event.kind is EventKind.ANSWERED:
                unaware = [place for place in places if not self._sees_the_edit(place, asked.question_id)]
                yield from self.to(unaware, lambda words: note(notices.question_outcome(words, event)))
            return

        def question(words: Words, mentioned: Sequence[str]) -> Card:
            card = notices.question(words, event, asked, run, mentioned)
            return replace(card, broadcast=asked.by != REQUESTER and event.kind is EventKind.ASKED)

        # Whoever gave an answer that does not fit is there to see it.
        able = [] if event.kind is EventKind.ANSWER_INVALID else holders(self.people, asked.by, run.requester)
        yield from self.to_each(self._asking(places, [asked.by], able), question, question_id=asked.question_id)
        if event.kind is EventKind.ASKED and not able:
            yield from self._to_operators(asked.by, "unheld.question", places)

    def about_review(self) -> Iterator[Outgoing]:
        review = review_table.get(self.tx, self.event.detail["review"])
        if self.event.kind in _REVIEW_CHANGED:
            return self._changed(review)
        if review.state is not ReviewState.OPEN:
            return iter(())
        if self.event.kind is EventKind.REVIEW_REMINDED:
            return self._reminder(review)
        return self._escalated(review) if self.event.kind is EventKind.REVIEW_ESCALATED else self._asked(review)

    def _sees_the_edit(self, place: Place, question_id: int) -> bool:
        is_private = bool(self.audiences.reader_of(self.run, place))
        is_in_view = repeats.question_is_in_view(self.tx, place, question_id, self.now, is_private=is_private)
        return is_in_view and self.audiences.is_spared_repeats(place.chat)

    def _asked(self, review: Review) -> Iterator[Outgoing]:
        run = self.run
        # A new version of an escalated review is for both roles. One that escalates later has its own event for that.
        escalations = events.of_kinds_after(self.tx, run.id, [EventKind.REVIEW_ESCALATED], self.event.id)
        roles = [review.role] if any(each.detail["review"] == review.id for each in escalations) else review.roles
        able, places = self._deciders(review, *roles), self.audiences.of_review(run, review, *roles)
        before = events.latest(self.tx, run.id, 1, before=self.event.id)
        editor = [event.actor for event in before if event.kind is EventKind.REVIEW_EDITED]
        to = self._asking(places, roles, other_than(self.people, able, *editor))
        yield from self.to_each(to, partial(self._whole, review), question_id=review.question_id)
        own_chat = [place for place in self.audiences.of_run(run) if place not in places]
        if own_chat and (review.edit or not repeats.card_is_in_view(self.tx, run, self.event)):
            yield from self.to(own_chat, lambda words: reviews.waiting_note(words, run, review))
        if len(one_each(self.people, able)) < review.quorum - len(review.approvers) and self._is_first_for_role(review):
            yield from self._to_operators(review.role, "unheld.review", places)

    def _escalated(self, review: Review) -> Iterator[Outgoing]:
        run, role = self.run, review.escalate_to
        able, asked = self._deciders(review, role), self._deciders(review, review.role)
        yield self.update(review.question_id)
        if not able:
            yield from self._to_operators(role, "unheld.escalation", [])
            return
        new = other_than(self.people, able, *asked) or able
        places = self.audiences.of_review(run, review, role)
        places = [place for place in places if self.audiences.reader_of(run, place) in ("", *new)]
        to = self._asking(places, [role], new)
        yield from self.to_each(to, partial(self._whole, review, is_escalation=True), question_id=review.question_id)

    def _reminder(self, review: Review) -> Iterator[Outgoing]:
        def reminder(words: Words, mentioned: Sequence[str]) -> Card:
            card = reviews.reminder(self.tx, words, self.run, review)
            return mentions.opening(words, mentioned, "mention.still_open", card)

        able = deciders(self.people, review, self.run.requester)
        places = self.audiences.of_review(self.run, review)
        places = [place for place in places if self.audiences.reader_of(self.run, place) not in review.approvers]
        return self.to_each(self._asking(places, review.roles, able), reminder, under=review.question_id)

    def _changed(self, review: Review) -> Iterator[Outgoing]:
        run, event, own_chat = self.run, self.event, self.audiences.of_run(self.run)
        yield self.update(review.question_id)
        if run.state in _AT_REST and event.detail.get("state") == ReviewState.EXPIRED:  # the task cannot say so itself
            word, is_needed = partial(reviews.expired_at_rest, run=run), True
        elif event.actor and event.kind is not EventKind.REVIEW_ENDED:
            word, is_needed = partial(reviews.decided, event=event), event.kind is not EventKind.APPROVED
        else:
            return
        to = self.reaching(own_chat, holders(self.people, REQUESTER, run.requester) if is_needed and own_chat else [])
        why = "mention.rejected" if event.kind is EventKind.REJECTED else "mention.needed"
        yield from self.to_each(to, lambda words, people: mentions.closing(words, people, why, word(words)))

    def _whole(
        self, review: Review, words: Words, mentioned: Sequence[str], *, is_escalation: bool = False
    ) -> tuple[Card, ...]:
        *content, card = reviews.cards(self.tx, words, self.run, review, mentioned)
        if is_escalation:
            card = mentions.explaining_escalation(words, card, review)
        # The content goes wherever its buttons do.
        return tuple(replace(each, broadcast=review.roles != [REQUESTER]) for each in (*content, card))

    def _deciders(self, review: Review, *roles: str) -> list[str]:
        in_role = {account for role in roles for account in holders(self.people, role, self.run.requester)}
        return [account for account in deciders(self.people, review, self.run.requester) if account in in_role]

    def _asking(self, places: list[Place], roles: Sequence[str], able: list[str]) -> list[Recipient]:
        """What anyone may do is for whoever is in the chat, and mentions them only if they are few."""
        if MEMBER not in roles:
            return self.reaching(places, able)
        found = self.reaching(places, able if len(one_each(self.people, able)) <= MOST_CALLED else [])
        return [each for each in found if not each.is_extra]

    def _is_first_for_role(self, review: Review) -> bool:
        """A batch asks for many reviews, and the operators need to hear only once that a role is empty."""
        earlier = review_table.open_in(self.tx, self.run.id, MOST_CALLED)
        return not any(each.role == review.role and each.question_id < review.question_id for each in earlier)

    def _to_operators(self, role: str, key: str, shown_in: list[Place]) -> Iterator[Outgoing]:
        """Tells those who can grant a role that a run is waiting for one that too few people hold."""
        run, audiences = self.run, self.audiences
        if role == REQUESTER or is_local(run.requester) or not (operators := self.people.holders_of(OPERATOR)):
            return
        # An operator who has the card in private can read it there.
        in_private = [place for place in shown_in if audiences.reader_of(run, place)]
        operators = other_than(self.people, operators, *(audiences.reader_of(run, place) for place in in_private))
        places = besides(audiences.read_by_operators(run), in_private) if operators else []
        yield from self.to_each(
            self.reaching(places, operators), lambda words, people: mentions.unheld(words, people, key, run, role)
        )
