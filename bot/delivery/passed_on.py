"""Gets a message from a held run's requester to its operators, or from them to the requester."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

from handrail.adapters.messages import Card, Place
from handrail.bot.access.awaited import holders
from handrail.bot.delivery.attention import has_looked_away
from handrail.bot.delivery.audiences import besides
from handrail.bot.delivery.guests import to_guest
from handrail.bot.delivery.recipients import Recipient
from handrail.bot.delivery.takeover_routing import TakeoverRouter
from handrail.bot.wording import mentions
from handrail.bot.wording import passed_on as wording
from handrail.bot.wording.catalogue import Words
from handrail.runtime.roles import REQUESTER
from handrail.storage.records.chats import Outgoing
from handrail.storage.records.runs import Origin
from handrail.storage.tables import cards, message_links


class PassedOnRouter(TakeoverRouter):
    """A message is not repeated where it was written, unless it has to mention its reader."""

    def messages(self) -> Iterator[Outgoing]:
        if self._is_to_operators:
            yield from self.to_each(self._recipients, self._worded, under=self.under)
            return
        if self.run.guest_origin and self.event.detail.get("is_reply"):
            words = self.audiences.words_for_guest(self.run, self.now)
            yield to_guest(self.run, words, wording.for_guest(words, self.event))
        yield from self.to_each(self._recipients, self._worded)
        thread = besides(self.audiences.of_takeover(self.run), self._places)
        unseen = [place for place in thread if not self._was_written_in(place, self._top_posts(place))]
        yield from self.to(unseen, partial(self._news, False), under=self.under)

    @property
    def is_read_where_written(self) -> bool:
        return any(map(self._shows_it, self._places))

    @property
    def is_repeated_where_written(self) -> bool:
        return any(self._shows_it(each.place) for each in self._recipients)

    @property
    def _is_to_operators(self) -> bool:
        return bool(self.event.detail["to"] == "operators")

    @cached_property
    def _places(self) -> list[Place]:
        return self.theirs if self._is_to_operators else self.audiences.of_run(self.run)

    @cached_property
    def _recipients(self) -> list[Recipient]:
        """Until the run is claimed nobody in particular must reply, and the operators have their reminders."""
        run = self.run
        readers = (
            [self.audiences.owner_of(run)] if self._is_to_operators else holders(self.people, REQUESTER, run.requester)
        )
        found = self.reaching(self._places, [each for each in readers if each and self._places])
        is_away = partial(has_looked_away, self.tx, self.event)
        found = [replace(each, mentioned=tuple(filter(is_away, each.mentioned))) for each in found]
        return [each for each in found if each.mentioned or not self._shows_it(each.place)]

    def _shows_it(self, place: Place) -> bool:
        if self._is_to_operators:
            return self._was_written_in(place, self._top_posts(place))
        card = cards.find(self.tx, self.run.id)
        return self._was_written_in(place, [card.ref] if card and card.ref else [])

    def _top_posts(self, place: Place) -> list[str]:
        return [each.ref for each in message_links.of_question(self.tx, place.chat, self.under or 0)]

    def _was_written_in(self, place: Place, parents: list[str]) -> bool:
        """Their thread may hang from one of `parents`. A slash command leaves no message for anyone to read."""
        origin = Origin(**self.event.detail["origin"]) if self.event.detail["origin"] else None
        if not origin or origin.private or not origin.ref:
            return False
        return origin.chat == place.chat and origin.thread in (place.thread, *parents)

    def _worded(self, words: Words, mentioned: Sequence[str]) -> Card:
        return mentions.closing(words, mentioned, "mention.message", self._news(self._is_to_operators, words))
