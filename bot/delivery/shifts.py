"""Which messages `assign all` becomes: a quiet line about each run, and one summary that mentions the new owner."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from handrail.adapters.messages import Card, Place
from handrail.bot.delivery.event_messages import addressed
from handrail.bot.delivery.recipients import recipients
from handrail.bot.delivery.takeover_routing import TakeoverRouter
from handrail.bot.wording import queue as wording
from handrail.bot.wording.catalogue import Words
from handrail.runtime.roles import OPERATOR
from handrail.storage.records.chats import Outgoing
from handrail.storage.records.runs import State
from handrail.storage.tables import runs


class ShiftRouter(TakeoverRouter):
    def messages(self) -> Iterator[Outgoing]:
        thread = self.audiences.of_takeover(self.run)
        if run_ids := self.event.detail["shift"]:
            yield from self._summary(run_ids)
        yield self.update(self.event.detail["hold"])
        yield from self.to(thread, self._quietly, under=self.under)
        own_chat = self.apart_from(self.audiences.of_run(self.run), thread)
        yield from self.to(own_chat, partial(self._news, False if self.run.state is State.HELD else None))

    def _quietly(self, words: Words) -> Card:
        return replace(self._news(None, words), silent=True)

    def _summary(self, run_ids: list[int]) -> Iterator[Outgoing]:
        """It is linked to no run, so that a reply to it cannot be passed on to one of their requesters."""
        tx, event, owner = self.tx, self.event, self.event.detail["owner"]
        channel = self.people.channel_of(OPERATOR) if self.people.holds(owner, OPERATOR) else []
        given = [run for run_id in run_ids if (run := runs.find(tx, run_id))]
        for to in recipients(tx, self.audiences, None, channel or [Place(owner)], [owner]):
            words = replace(self.audiences.words_without_a_run(self.audiences.language, self.now), reader=to.reader)
            card = wording.shift(tx, words, to.mentioned, given, event.detail["was"], event.actor)
            yield addressed(None, to, words, [card])
