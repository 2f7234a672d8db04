"""Which messages a takeover's escalation becomes, and what its requester hears of a long wait."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Card
from handrail.bot.access.awaited import other_than
from handrail.bot.delivery.audiences import besides
from handrail.bot.delivery.recipients import Recipient
from handrail.bot.delivery.takeover_routing import TakeoverRouter
from handrail.bot.wording import escalations as wording
from handrail.bot.wording import takeover_brief, takeovers
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.queue import last_message
from handrail.runtime.roles import OPERATOR, is_a_person
from handrail.storage.records.chats import Outgoing
from handrail.storage.records.events import EventKind
from handrail.storage.records.runs import State
from handrail.storage.tables import events, message_links

OF_A_LONG_WAIT = (EventKind.TAKEOVER_ESCALATED, EventKind.TAKEOVER_OVERDUE)


class EscalationRouter(TakeoverRouter):
    """Only a post that asks the second role is linked to the event, so that a link shows that they were asked."""

    def messages(self) -> Iterator[Outgoing]:
        run, detail = self.run, self.event.detail
        if run.state is not State.HELD or self.under != detail["hold"]:
            return
        if self.event.kind is EventKind.TAKEOVER_OVERDUE:
            own_chat = self.audiences.of_run(run) if is_a_person(run.requester) else []
            if not detail["has_asked"] and self._is_unclaimed:  # A reminder in the same chat says as much.
                own_chat = besides(own_chat, self.theirs)
            yield from self.to(own_chat, partial(wording.overdue, event=self.event, status=self.status))
        elif not detail["is_quiet"]:
            yield from self._escalated(detail["to"], detail["owner"])

    def _escalated(self, role: str, owner: str) -> Iterator[Outgoing]:
        holders = other_than(self.people, self.people.holders_of(role), owner, self.run.requester)
        asked = self.reaching(self.people.channel_of(role), holders) if holders else []
        has_a_copy = message_links.chats_with(self.tx, self.event.detail["hold"])

        owners = [each for each in [owner and self.audiences.owner_of(self.run)] if each]
        called = owners + (self.people.holders_of(OPERATOR) if not holders or (owner and not owners) else [])
        if not called:
            places = besides(self.audiences.of_takeover(self.run), [each.place for each in asked])
            told = [Recipient(place, is_silent=True) for place in places]
        else:
            told = self.reaching(self.theirs, list(dict.fromkeys(called)))
        for each in asked:
            yield from self._asking(each, has_a_copy=each.place.chat in has_a_copy)
        news = partial(wording.for_operators, event=self.event, is_held_by_anyone=bool(holders))
        yield from self.to_each(told, news, under=self.under)

    def _asking(self, to: Recipient, *, has_a_copy: bool) -> Iterator[Outgoing]:
        """A chat that has not seen the takeover gets its post and its package too."""
        run, held = self.run, events.find(self.tx, self.event.detail["hold"])
        assert held, "a takeover's id is that of an event"
        is_linked = {"question_id": self.event.id, "under": held.id}

        def asking(card: Card, words: Words, mentioned: Sequence[str]) -> Card:
            said = last_message(self.tx, words, run, or_opening=bool(has_a_copy or to.reader))
            return wording.for_second_role(words, self.event, mentioned, said, card)

        def package(words: Words) -> Card:
            return takeover_brief.of_run(self.tx, words, held, self.status, self.effects)

        def post(words: Words, mentioned: Sequence[str]) -> Card:
            card = takeovers.top_post(words, run, held, self.status)
            return replace(asking(card, words, mentioned), broadcast=True)

        def briefly(words: Words, mentioned: Sequence[str]) -> Card:
            return replace(asking(takeovers.claim_card(words, run, held.id), words, mentioned), broadcast=True)

        quietly = replace(to, mentioned=(), is_silent=True)
        if has_a_copy:
            yield from self.to_each([to], briefly, **is_linked)
        elif to.reader:
            yield from self.to_each([quietly], lambda words, _: package(words))
            yield from self.to_each([to], briefly, question_id=self.event.id)
        else:
            yield from self.to_each([to], post, question_id=held.id, under=held.id)
            yield from self.to_each([quietly], lambda words, _: package(words), **is_linked)
