"""Records what has become of the posts that a takeover depends on: its package, its escalation and its replies."""

import asyncio
from functools import partial

from handrail.bot.delivery import delivery_reports, packages
from handrail.bot.delivery.audiences import Audiences
from handrail.runtime.base.clock import Clock
from handrail.runtime.state.takeovers import note_delivery, note_escalation_posted
from handrail.storage.store import Store
from handrail.storage.transaction import Tx


class DeliveryWatch:
    def __init__(self, store: Store, clock: Clock, audiences: Audiences) -> None:
        self._store = store
        self._clock = clock
        self._audiences = audiences
        self._watching_since: float | None = None
        self._one_at_a_time = asyncio.Lock()
        self.findings = 0
        """Rises whenever a package or an escalation turns out to be posted or not."""

    async def check(self) -> None:
        now = self._clock.now()
        self._watching_since = min(self._watching_since or now, now)
        news = partial(packages.news_of_packages, audiences=self._audiences, now=now, since=self._watching_since)

        def note(tx: Tx) -> None:
            for run, is_delivered in news(tx):
                note_delivery(tx, run, now, is_delivered=is_delivered)
            for run, is_posted in packages.news_of_escalations(tx, now):
                note_escalation_posted(tx, run, now, is_posted=is_posted)

        async with self._one_at_a_time:
            if await self._store.read(lambda tx: news(tx) or packages.news_of_escalations(tx, now)):
                await self._store.write(note)
                self.findings += 1
            if await self._store.read(partial(delivery_reports.held_up, now=now)):
                await self._store.write(partial(delivery_reports.note_held_up, now=now))
