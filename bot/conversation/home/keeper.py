"""Shows a home when it is visited, and again when what it shows has changed.

A platform keeps showing the last version, and does not say when the person leaves. So the latest homes are watched
for a while. That is only in memory, since a visit brings any home up to date. No message ever waits for any of this.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from math import inf

from handrail.adapters.adapter import Adapter, ShowsHomes
from handrail.adapters.errors import ChatGone, PlatformError, Refused, Throttled
from handrail.adapters.messages import Incoming, Press
from handrail.bot.access.people import People
from handrail.bot.access.rates import MessageRate
from handrail.bot.conversation.home.content import Content, content_of
from handrail.bot.conversation.router import Router
from handrail.bot.delivery.chat_workers import ChatWorkers
from handrail.bot.delivery.rate_limit import RateLimiter
from handrail.runtime.base.clock import Alarm, Clock
from handrail.storage.errors import StorageError
from handrail.storage.records.chats import Urgency
from handrail.storage.store import Store
from handrail.storage.transaction import Notification, Tx

log = logging.getLogger(__name__)

MOST_WATCHED = 500
MOST_WATCHED_OF_GUESTS = 50
"""They are counted apart, so that guests cannot push staff's homes out."""
WATCHED_FOR = 3600.0
"""Seconds after a visit. A home that shows something as waiting is watched until it no longer does."""
READS_A_SECOND = 5
"""Of homes that may have changed, so that the cost has a ceiling however busy the runs are."""
READ_AT_LEAST_EVERY = 60.0
"""Seconds, in case a change came with no notification."""
PAUSE_AFTER_A_FAILURE = 10.0


@dataclass
class _Home:
    visit: Incoming
    visited_at: float
    is_a_guests: bool
    shown: Content | None = None
    """None until this visit has been answered."""
    read_at: float = -inf
    revision: tuple[int, int] | None = None
    """That of the runs and the roles, when it was last read."""


class HomeKeeper:
    def __init__(self, store: Store, clock: Clock, people: People, router: Router, adapters: Iterable[Adapter]) -> None:
        self._store = store
        self._clock = clock
        self._people = people
        self._router = router
        self._adapters = {each.platform: each for each in adapters if isinstance(each, ShowsHomes)}
        self._limiter = RateLimiter(clock)
        self._paused_until = dict.fromkeys(self._adapters, -inf)
        self._homes: dict[str, _Home] = {}
        """By person, the latest visit last."""
        self._guests_visits = MessageRate(MOST_WATCHED_OF_GUESTS)
        self._changes = 0
        self._one_read_at_a_time = asyncio.Lock()
        self._workers = ChatWorkers("Showing a home", clock, self._refresh)
        for adapter in self._adapters.values():
            adapter.report_visits(self._visit)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._workers:
            # A run that began in no chat has few notices, and one approval of several changes no state.
            with (
                self._store.listening(Notification.NOTICE, self._count_change),
                self._store.listening(Notification.STATE, self._count_change),
            ):
                yield

    async def keep(self) -> None:
        """Runs until it is cancelled."""
        while self._adapters:
            await asyncio.sleep(1)
            self._refresh_due(READS_A_SECOND)

    async def catch_up(self) -> None:
        """Returns when every home is current, except those that wait for the platform."""
        self._refresh_due(MOST_WATCHED)
        await self._workers.idle(None)

    def _count_change(self, _: str) -> None:
        self._changes += 1

    def _revision(self) -> tuple[int, int]:
        return self._changes, self._people.revision

    def _visit(self, visit: Incoming) -> None:
        self._homes.pop(visit.sender, None)
        if self._people.is_blocked(visit.sender):
            return
        is_a_guests, now = self._people.is_guest(visit.sender), self._clock.now()
        self._homes[visit.sender] = _Home(visit, now, is_a_guests)
        alike = [person for person, home in self._homes.items() if home.is_a_guests == is_a_guests]
        if len(alike) > (MOST_WATCHED_OF_GUESTS if is_a_guests else MOST_WATCHED):
            del self._homes[alike[0]]
        if not is_a_guests or self._guests_visits.admit("", now):  # The others are shown in their turn, by `keep`.
            self._workers.kick(visit.sender)

    def _refresh_due(self, most: int) -> None:
        now, revision = self._clock.now(), self._revision()
        self._homes = {
            person: home
            for person, home in self._homes.items()
            if now - home.visited_at < WATCHED_FOR or (home.shown and home.shown.shows_a_wait)
            if not self._people.is_blocked(person)
        }
        due = [
            home
            for home in self._homes.values()
            if home.revision != revision or now - home.read_at > READ_AT_LEAST_EVERY
        ]
        for home in sorted(due, key=lambda home: (home.is_a_guests, home.read_at))[:most]:
            self._workers.kick(home.visit.sender)

    async def _refresh(self, person: str, _: Alarm) -> None:
        """Make one attempt. A home that cannot be shown now stays due, and `keep` comes back to it."""
        if not (home := self._homes.get(person)):
            return
        platform = home.visit.place.platform
        try:
            await self._show(home, platform)
        except Throttled as error:
            self._paused_until[platform] = self._limiter.now() + error.retry_after
        except (Refused, ChatGone) as error:
            log.error("The home of %s was refused: %s", person, error)
            self._homes.pop(person, None)
        except (PlatformError, StorageError) as error:
            log.warning("The home of %s will be shown later: %s", person, error)
            self._paused_until[platform] = self._limiter.now() + PAUSE_AFTER_A_FAILURE
        except Exception:  # Trying again would fail in the same way.
            log.exception("Cannot show the home of %s", person)
            self._homes.pop(person, None)

    async def _show(self, home: _Home, platform: str) -> None:
        adapter = self._adapters[platform]
        rates, urgency = adapter.home_rates(), Urgency.CARD_EDIT if home.shown or home.is_a_guests else Urgency.ANSWER
        async with self._one_read_at_a_time:  # So that no other home takes the call that the rate has room for.
            if self._limiter.now() < self._paused_until[platform] or self._limiter.delay(rates, urgency):
                return
            now, revision = self._clock.now(), self._revision()
            content = await self._store.read(partial(self._read, home.visit, now))
        if not home.shown or content.facts != home.shown.facts:
            began_at = self._limiter.begin(rates)
            try:
                await adapter.show_home(home.visit.sender, content.panels)
            finally:
                self._limiter.end(rates, began_at)
        home.shown, home.read_at, home.revision = content, now, revision

    def _read(self, visit: Incoming, now: float, tx: Tx) -> Content:
        """A visit is read as a press in the person's private chat, so that the same roles and language apply."""
        press = Press(
            id=visit.id, place=visit.place, sender=visit.sender, private=True, outsider=visit.outsider, data=""
        )
        return content_of(tx, self._router.begin(tx, press, now))
