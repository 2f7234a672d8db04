"""Which messages a takeover's events become. In a shared chat it is one post, with all the rest in its thread."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from handrail.adapters.messages import Card, Place
from handrail.bot.access.awaited import other_than
from handrail.bot.delivery.audiences import Audiences, besides, distinct, terminal_playing_guest_of
from handrail.bot.delivery.event_messages import EventMessages
from handrail.bot.delivery.recipients import Recipient
from handrail.bot.wording import cases, mentions, takeover_brief, takeovers
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note, paragraphs
from handrail.runtime.roles import OPERATOR
from handrail.runtime.task import CASE_TASK
from handrail.storage.records.chats import Outgoing, Purpose
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import events, message_links
from handrail.storage.transaction import Tx

_CHANGES_HANDS = (EventKind.CLAIMED, EventKind.RELEASED, EventKind.HANDED_BACK)

OF_A_PACKAGE = (EventKind.HELD, EventKind.PACKAGE_SENT, EventKind.PACKAGE_UNDELIVERED)
WHILE_HELD = (*_CHANGES_HANDS, EventKind.UNCLAIMED, EventKind.NOTED, EventKind.REST_RELEASED)


def case_post(tx: Tx, audiences: Audiences, words: Words, run: RunRecord, held: Event, place: Place) -> Card:
    is_for_operators = audiences.has_operators_channel or audiences.reader_of(run, place)
    return cases.post(tx, words, run, held, only_from=None if is_for_operators else place.chat)


class TakeoverRouter(EventMessages):
    @cached_property
    def theirs(self) -> list[Place]:
        """The owner's chat, and the takeover's thread if that is elsewhere."""
        return distinct(self.audiences.of_owner(self.run) + self.audiences.of_takeover(self.run))

    @property
    def under(self) -> int | None:
        return self.run.hold.id or None if self.run.hold else None

    def apart_from(self, places: list[Place], theirs: list[Place]) -> list[Place]:
        """Leaves out the operators' chats. The run's own thread in their channel is not theirs, and so is kept."""
        return [place for place in places if place == self._own_thread or besides([place], theirs)]

    def about_package(self) -> Iterator[Outgoing]:
        tx, run, kind, audiences = self.tx, self.run, self.event.kind, self.audiences
        held = self.event if kind is EventKind.HELD else events.find(tx, self.event.detail["hold"])
        assert held, "a takeover's id is that of an event"
        theirs = audiences.read_by_operators(run) or audiences.of_operators(run)
        operators = other_than(self.people, self.people.holders_of(OPERATOR), held.detail["hold"]["by"])
        to = self.reaching(theirs, operators if self._is_unclaimed else [])
        # Those who asked have a message of their own, which is brought up to date like a question's.
        request = events.last_of_kind(tx, run.id, EventKind.TAKEOVER_ASKED, before=held.id)
        asked: dict[str, Any] = {"question_id": request.id}
        if kind is EventKind.HELD:
            preface = "" if audiences.has_operators_channel or terminal_playing_guest_of(run) else "takeover.no_channel"
            yield from self._package([each for each in to if not each.is_extra], held, preface)
            if held.detail["hold"]["cause"] == "restore":  # It may take the place of one that has not ended.
                earlier = events.of_kinds_after(tx, run.id, [EventKind.HELD], 0)
                yield from (self.update(each.id) for each in earlier if each.id < held.id)
        else:
            asked["purpose"] = Purpose.QUESTION_ENDED
        for place in self.apart_from(audiences.of_run_and(run, held.detail["hold"]["origin"]), theirs):
            hears_more = any(place.chat == own.chat for own in audiences.of_run(run))
            worded = partial(takeovers.for_requester, held=held, news=kind, status=self.status, hears_more=hears_more)
            yield from self.to([place], worded, **asked)
        if kind is EventKind.PACKAGE_SENT:
            # This waits for the outcome, since an undelivered package goes to every operator in private anyway.
            has_one = message_links.chats_with(tx, held.id)
            yield from self._package([each for each in to if each.is_extra and each.reader not in has_one], held, "")
        elif kind is EventKind.PACKAGE_UNDELIVERED:
            yield from self._undelivered(held, theirs)

    def while_held(self) -> Iterator[Outgoing]:
        run, event, kind = self.run, self.event, self.event.kind
        own_chat = self.audiences.of_run(run)
        if kind in _CHANGES_HANDS:
            yield self.update(event.detail["hold"])
        if kind is EventKind.NOTED:
            thread = self.audiences.of_takeover(run) if self.under else []
            yield from self.to(thread, partial(takeovers.noted, run=run, event=event), under=self.under)
            return
        if kind is EventKind.CLAIMED:
            yield from self._claimed()
        elif kind not in (EventKind.UNCLAIMED, EventKind.RELEASED):
            yield from self.to(self.theirs, partial(self._news, True), under=self.under)
        elif self._is_unclaimed:
            to = self.reaching(self.theirs, self.people.holders_of(OPERATOR))
            yield from self.to_each(to, self._unclaimed, under=self.under)
        if kind is not EventKind.UNCLAIMED:
            yield from self.to(self.apart_from(own_chat, self.theirs), partial(self._news, False))

    def sequel(self, told: list[Place]) -> Iterator[Outgoing]:
        """Notes a later halt or the end in the takeover's thread, unless one of the `told` places shows it there."""
        threads = self.audiences.of_takeover(self.run) if self.under and self.under < self.event.id else []
        untold = threads if self.apart_from(told, threads) == told else []
        return self.to(untold, partial(takeovers.sequel, event=self.event), under=self.under)

    @property
    def _is_unclaimed(self) -> bool:
        return self.run.state is State.HELD and not (self.run.hold and self.run.hold.owner)

    @property
    def _own_thread(self) -> Place | None:
        """The run's place, if it is in the operators' channel but in another thread or topic than theirs."""
        pairs = zip(self.audiences.of_run(self.run), self.audiences.people.channel_of(OPERATOR), strict=False)
        return next((own for own, theirs in pairs if own.chat == theirs.chat and own != theirs), None)

    def _package(self, to: Sequence[Recipient], held: Event, preface: str) -> Iterator[Outgoing]:
        def package(words: Words, _: Sequence[str]) -> Card:
            card = takeover_brief.of_run(self.tx, words, held, self.status, self.effects)
            return replace(card, body=(*paragraphs(preface and words(preface)), *card.body))

        def post(words: Words, mentioned: Sequence[str]) -> Card:
            card = takeovers.top_post(words, self.run, held, self.status)
            return replace(mentions.opening(words, mentioned, "mention.takeover", card), broadcast=True)

        def in_private(words: Words, _: Sequence[str]) -> tuple[Card, Card]:
            """A private chat may have no threads, so the button comes last."""
            return package(words, ()), takeovers.claim_card(words, self.run, held.id)

        def case(place: Place, words: Words, mentioned: Sequence[str]) -> Card:
            card = case_post(self.tx, self.audiences, words, self.run, held, place)
            card = replace(card, body=(*card.body, *paragraphs(preface and words(preface))), broadcast=True)
            return mentions.opening(words, mentioned, "mention.takeover", card)

        for each in to:
            if self.run.task == CASE_TASK:
                yield from self.to_each([each], partial(case, each.place), question_id=held.id, under=held.id)
                if cases.is_long(held):
                    whole = replace(each, mentioned=(), is_silent=True)
                    yield from self.to_each([whole], lambda words, _: cases.whole(words, held), under=held.id)
            elif each.reader:
                yield from self.to_each([each], in_private, question_id=held.id)
            else:
                yield from self.to_each([each], post, question_id=held.id, under=held.id)
                yield from self.to_each([Recipient(each.place, is_silent=True)], package, under=held.id)

    def _undelivered(self, held: Event, theirs: list[Place]) -> Iterator[Outgoing]:
        run = self.run
        operators = besides(self.audiences.of_operators_in_private(), theirs)
        yield from self._package(self.reaching(operators, []), held, "takeover.in_private")
        is_reachable = Place(run.requester).platform == Place(run.origin.chat if run.origin else "").platform
        requester = self.audiences.of_run(run) if run.origin and run.origin.private else [Place(run.requester)]
        apology = partial(takeovers.undelivered, status=self.status, has_others=bool(operators))
        yield from self.to(besides(requester, operators) if is_reachable else [], apology)

    def _unclaimed(self, words: Words, mentioned: Sequence[str]) -> Card:
        return mentions.closing(words, mentioned, "mention.unclaimed", takeovers.unclaimed(words, self.run, self.event))

    def _claimed(self) -> Iterator[Outgoing]:
        run, event, theirs = self.run, self.event, self.theirs

        def welcome(words: Words, mentioned: Sequence[str]) -> Card:
            card = takeovers.for_owner(words, run, takeovers.news(words, run, event, to_operators=True), self.status)
            return mentions.opening(words, mentioned, "mention.assigned", card)

        yield from self.to_each(self.reaching(theirs, [event.detail["owner"]]), welcome, under=self.under)
        if (was := event.detail.get("was")) and was != event.actor:
            in_private = [place for place in self.audiences.of_operators(run) if place.chat == was]
            their_place = besides(in_private, theirs + self.audiences.of_run(run))
            yield from self.to(their_place, partial(self._news, None), under=self.under)

    def _news(self, to_operators: bool | None, words: Words) -> Card:
        return note(takeovers.news(words, self.run, self.event, to_operators=to_operators))
