"""Fills the directory from messages and from the platforms' profiles. No message ever waits for any of this."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import replace
from zoneinfo import ZoneInfo

from handrail.adapters.adapter import Adapter, LooksUpPeople
from handrail.adapters.errors import ChatGone, PlatformError, Refused, Throttled
from handrail.adapters.messages import Incoming, Message, Place, Profile
from handrail.bot.access.display_names import cleaned, key_of
from handrail.bot.access.people import People, is_local
from handrail.bot.access.rates import MessageRate
from handrail.bot.settings.schema import Retention
from handrail.runtime.base.clock import Alarm, Clock
from handrail.runtime.roles import MEMBER
from handrail.storage.errors import StorageError
from handrail.storage.records.directory import DirectoryEntry
from handrail.storage.store import Store
from handrail.storage.tables import guests

log = logging.getLogger(__name__)

HOUR, DAY = 3600, 86_400
REFRESHED_EVERY = 12 * HOUR
"""For those who hold a role. Someone who writes, or who still has no name, is looked up after an hour."""
CALLS_A_MINUTE = 50
CALLS_A_MINUTE_FOR_STRANGERS = 10
LONGEST_CALL = 10.0
PAUSE_AFTER_A_FAILURE = 30.0
MOST_STRANGERS = 1000
MOST_MENTIONED = 10
POLL_SECONDS = 1.0
"""What is learnt is stored this often, so that a flood of strangers makes few commits."""
REVIEWED_EVERY = 60.0


class DirectoryKeeper:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        people: People,
        adapters: Collection[Adapter],
        retention: Retention,
        on_named: Callable[[Mapping[str, float]], Awaitable[None]],
    ) -> None:
        """`on_named` is given the people whose names have just become known or have changed, each with when."""
        self._store = store
        self._clock = clock
        self._people = people
        self._directory = people.directory
        self._retention = retention
        self._on_named = on_named
        self._platforms = {adapter.platform for adapter in adapters}
        self._queues = {each.platform: _Queue(each, clock) for each in adapters if isinstance(each, LooksUpPeople)}
        self._named: dict[str, float] = {}
        self._reviewed: tuple[float, int] | None = None
        """When the whole directory was last gone through, and the revision of the roles then."""
        self._has_new_strangers = False
        self._with_operators: set[str] = set()
        """The guests whose names operators are reading, and which a flood of strangers must not push out."""

    def note(self, incoming: Incoming) -> None:
        """Note the sender of a message to the bot and, if they hold a role, the people whom it mentions."""
        if incoming.outsider:
            return
        if isinstance(incoming, Message) and self._people.holds(incoming.sender, MEMBER):
            for person in incoming.mentions[:MOST_MENTIONED]:
                self._see(person, is_wanted=True)
        self._see(incoming.sender, incoming.name)

    async def keep(self) -> None:
        """Runs until it is cancelled, in the one gateway that answers."""
        async with asyncio.TaskGroup() as group:
            for queue in self._queues.values():
                group.create_task(self._keep_looking_up(queue))
            while True:
                try:
                    await self.save()
                except StorageError as error:
                    log.error("People's names are waiting for the database: %s", error)
                await asyncio.sleep(POLL_SECONDS)

    async def save(self) -> None:
        """Store what has been learnt so far, and pass on the new names. It asks no platform."""
        if self._people.guest_platforms and self._has_new_strangers:
            self._with_operators = await self._store.read(guests.with_operators)
        self._review()
        named = dict(self._named)
        await self._directory.save(self._store)
        if named:
            await self._on_named(named)
            self._named = dict(self._named.items() - named.items())

    def _see(self, person: str, name: str = "", *, is_wanted: bool = False) -> None:
        if Place(person).platform not in self._platforms or is_local(person):
            return
        now, has_a_role = self._clock.now(), bool(self._people.given_to(person))
        entry = self._directory.entry(person) or DirectoryEntry(person=person, seen_at=now)
        if has_a_role and not entry.has_held_a_role:
            entry = replace(entry, has_held_a_role=True)
        if name and (name := _name_for(person, name)) != entry.name_in_messages:
            # If the profile has another name than the messages had, the profile is the one to go by.
            shown = name if entry.name in ("", entry.name_in_messages) else entry.name
            entry = replace(entry, name=shown, name_in_messages=name, looked_up_at=None)
        self._put(replace(entry, seen_at=now) if abs(now - entry.seen_at) >= HOUR else entry)
        if _is_older(entry, HOUR, now) and (queue := self._queues.get(Place(person).platform)):
            queue.add(person, is_a_stranger=not (has_a_role or is_wanted), is_urgent=True)

    def _put(self, entry: DirectoryEntry) -> None:
        if (old := self._directory.entry(entry.person)) == entry:
            return
        # A name may arrive in the moment between a grant and the next review of who holds a role.
        if (entry.has_held_a_role or self._people.given_to(entry.person)) and entry.name != (old.name if old else ""):
            self._named[entry.person] = self._clock.now()
        self._has_new_strangers |= not (old or entry.has_held_a_role)
        self._directory.put(entry)

    def _review(self) -> None:
        now, revision = self._clock.now(), self._people.revision
        is_due = not self._reviewed or abs(now - self._reviewed[0]) >= REVIEWED_EVERY or revision != self._reviewed[1]
        if is_due:
            self._reviewed = (now, revision)
            for person in self._people.holders_of(MEMBER):
                self._review_holder(person, now)
        if is_due or self._has_new_strangers:
            self._has_new_strangers = False
            self._forget(self._expired(now))

    def _review_holder(self, person: str, now: float) -> None:
        entry, queue = self._directory.entry(person), self._queues.get(Place(person).platform)
        if not (entry or queue):
            return
        if not (entry and entry.has_held_a_role) or now - entry.seen_at >= REFRESHED_EVERY:
            entry = replace(entry or DirectoryEntry(person=person, seen_at=now), has_held_a_role=True, seen_at=now)
            self._put(entry)
        if queue and _is_older(entry, REFRESHED_EVERY if entry.name else HOUR, now):
            queue.add(person, is_a_stranger=False, is_urgent=entry.looked_up_at is None)

    def _expired(self, now: float) -> list[str]:
        """Someone who once held a role is in runs' histories, and so is kept for as long as those are."""
        unlisted = [entry for entry in self._directory.entries() if not self._people.given_to(entry.person)]
        strangers = [each for each in unlisted if not (each.has_held_a_role or each.person in self._with_operators)]
        expired = sorted(strangers, key=lambda each: each.seen_at)[:-MOST_STRANGERS]
        for entry in unlisted:
            days = self._retention.runs_days if entry.has_held_a_role else self._retention.messages_days
            expired += [entry] if days is not None and now - entry.seen_at > days * DAY else []
        return [entry.person for entry in expired]

    def _forget(self, people: Iterable[str]) -> None:
        for person in people:
            self._directory.forget(person)
            for queue in self._queues.values():
                queue.remove(person)

    async def _keep_looking_up(self, queue: "_Queue") -> None:
        while True:
            if (person := queue.next()) is None:
                await queue.added.wait(poll=POLL_SECONDS)
                continue
            try:
                async with asyncio.timeout(LONGEST_CALL):
                    self._take(person, await queue.adapter.profile(person))
            except (Refused, ChatGone):
                self._take(person, None)
            except Throttled as error:
                queue.pause(error.retry_after)
            except (PlatformError, TimeoutError) as error:
                log.warning("Cannot look up the name of %s: %s", person, str(error) or "no answer")
                queue.pause(PAUSE_AFTER_A_FAILURE)
            except Exception:  # A fault in an adapter must not end the service for the sake of a name.
                log.exception("Cannot look up the name of %s", person)
                self._take(person, None)

    def _take(self, person: str, profile: Profile | None) -> None:
        self._queues[Place(person).platform].remove(person)
        if not (entry := self._directory.entry(person)):
            return
        name = _name_for(person, profile.name) if profile and profile.name else entry.name_in_messages or entry.name
        zone = _valid_zone(profile.zone) if profile else entry.zone
        self._put(replace(entry, name=name, zone=zone, looked_up_at=self._clock.now()))


class _Queue:
    """Who is to be looked up on one platform, and when it may be asked."""

    def __init__(self, adapter: LooksUpPeople, clock: Clock) -> None:
        self.adapter = adapter
        self.added = Alarm(clock)
        self._clock = clock
        self._urgent: dict[str, None] = {}
        self._strangers: dict[str, None] = {}
        self._routine: dict[str, None] = {}
        self._calls, self._calls_for_strangers = MessageRate(CALLS_A_MINUTE), MessageRate(CALLS_A_MINUTE_FOR_STRANGERS)
        self._paused = (0.0, 0.0)

    def add(self, person: str, *, is_a_stranger: bool, is_urgent: bool) -> None:
        (self._strangers if is_a_stranger else self._urgent if is_urgent else self._routine)[person] = None
        self.added.ring()

    def remove(self, person: str) -> None:
        for waiting in (self._urgent, self._strangers, self._routine):
            waiting.pop(person, None)

    def pause(self, seconds: float) -> None:
        self._paused = (self._clock.now(), self._clock.now() + seconds)

    def next(self) -> str | None:
        """Return whom to ask about now. They go to the back until removed, so that one who fails holds up nobody."""
        now = self._clock.now()
        if self._paused[0] <= now < self._paused[1]:
            return None
        may_be_a_stranger = not self._urgent and self._strangers and self._calls_for_strangers.admit("", now)
        waiting = self._strangers if may_be_a_stranger else self._urgent or self._routine
        if not (waiting and self._calls.admit("", now)):
            return None
        person = next(iter(waiting))
        self.remove(person)
        (waiting if may_be_a_stranger else self._routine)[person] = None
        return person


def _name_for(person: str, given: str) -> str:
    """A platform may give the id where it has no name."""
    return "" if key_of(given) == key_of(Place(person).native_id) else cleaned(given)


def _is_older(entry: DirectoryEntry, seconds: float, now: float) -> bool:
    return entry.looked_up_at is None or abs(now - entry.looked_up_at) >= seconds


def _valid_zone(zone: str) -> str:
    try:
        return ZoneInfo(zone).key
    except (LookupError, ValueError, OSError):
        return ""
