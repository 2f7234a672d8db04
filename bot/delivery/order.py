"""Chooses what a chat's next slot is used for.

While the rates have room for everything, posts go in the order in which they were written. Once a chat is behind, the
most urgent goes first. A run's own posts never pass each other, or old news would appear after newer. So that they do
not hold up an urgent post of their run, those that have lost their point are dropped and the rest are folded into one.

Posts about guests' runs come after all of staff's own. In a guest's chat, nothing passes anything.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from handrail.adapters.messages import Card
from handrail.bot.delivery import digests
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.payloads import unpack
from handrail.runtime.base.clock import Clock
from handrail.storage.records.chats import OutboxItem, Purpose, Urgency
from handrail.storage.store import Store
from handrail.storage.tables import outbox
from handrail.storage.transaction import Tx

SLOW_AFTER = 2.0
"""A chat whose oldest post has waited this many seconds is behind, whatever the rates say."""
FOLD_AFTER = 30.0
"""Routine posts are folded if they have waited this many seconds, or would take as long to post."""
SETTLE_FOR = 2.0
"""A digest waits for a lull of this many seconds, though never beyond `FOLD_AFTER`, so that a burst makes only one."""
FEWEST_FOLDED = 3
FEWEST_FOLDED_OF_ONE_RUN = 50
"""What one task says in a row is meant to be read in the chat, so it is given longer."""
MOST_FOLDED, MOST_CHARACTERS_FOLDED = 5000, 8_000_000
COUNTED = 200
MESSAGES_BEFORE_AN_ANSWER = 2
GUESTS_POSTS_TAKEN_ALONG = 2
"""An urgent post that is behind more of its guest's posts than this waits with them, or they would bury staff's."""
FLOOD_OF_ANSWERS = 3
"""With this many answers waiting, they take turns with stop reports and reviews, which they would otherwise bury."""


@dataclass(frozen=True)
class Room:
    """What the platform allows in a chat that has just been given a slot."""

    is_behind: bool
    delay_of_more: Callable[[int], float]
    """The seconds until that many further posts could have been made."""
    split: Callable[[Card], list[Card]]
    pause_routine: Callable[[float], None]
    """Keeps slots from the chat's routine posts for that many seconds."""

    def holds(self, posts: int) -> bool:
        return not self.delay_of_more(posts - 1)


class _Queue(NamedTuple):
    oldest: OutboxItem
    most_urgent: OutboxItem
    urgencies: list[Urgency]


class Order:
    def __init__(self, store: Store, clock: Clock, audiences: Audiences) -> None:
        self._store = store
        self._clock = clock
        self._audiences = audiences
        self._just_answered: set[str] = set()

    async def next_post(self, chat: str, room: Room) -> OutboxItem | None:
        """Returns None if there is nothing to post just now."""
        while (item := await self._choose(chat, room)) and await self._is_needless_card(item):
            await self._store.write(partial(digests.drop, [item]))
        return item

    async def _is_needless_card(self, item: OutboxItem) -> bool:
        """The ending says all that the card would, so a run that has already ended does without one in any chat."""
        if self._audiences.posts_repeats or item.purpose is not Purpose.CARD:
            return False
        return item in await self._store.quick_read(partial(outbox.overtaken, chat=item.chat))

    async def _choose(self, chat: str, room: Room) -> OutboxItem | None:
        if not (queue := await self._store.quick_read(partial(_queue_of, chat))):
            return None
        is_behind = room.is_behind or not room.holds(len(queue.urgencies))
        is_in_order = len(queue.urgencies) == 1 or queue.most_urgent.to_guest
        if is_in_order or not (is_behind or self._waited(queue.oldest) > SLOW_AFTER):
            self._just_answered.discard(chat)
            return queue.oldest
        if is_behind and (dropped := await self._store.quick_read(partial(outbox.overtaken, chat=chat))):
            await self._store.write(partial(digests.drop, dropped))
            return await self._choose(chat, room)
        if queue.most_urgent.urgency <= Urgency.REQUEST or queue.most_urgent.urgency.is_of_guests:
            return await self._first_of_its_run(await self._whose_turn(chat, queue), room)
        return await self._next_routine(chat, queue, room)

    async def _whose_turn(self, chat: str, queue: _Queue) -> OutboxItem:
        if queue.urgencies.count(Urgency.ANSWER) < FLOOD_OF_ANSWERS:
            self._just_answered.discard(chat)
            return queue.most_urgent
        self._just_answered ^= {chat}
        if chat in self._just_answered:
            return queue.most_urgent
        return await self._store.quick_read(partial(outbox.most_urgent_besides_answers, chat=chat)) or queue.most_urgent

    async def _first_of_its_run(self, urgent: OutboxItem, room: Room) -> OutboxItem | None:
        """Returns the urgent post, or the earlier post of its run that must go first."""
        earlier = await self._store.quick_read(partial(_earlier, urgent))
        of_its_guest = [item for item in earlier if item.urgency.is_of_guests]
        if urgent.urgency is Urgency.ANSWER:
            earlier = [item for item in earlier if not item.urgency.is_of_guests]
        elif urgent.urgency <= Urgency.REQUEST and len(of_its_guest) > GUESTS_POSTS_TAKEN_ALONG:
            await self._store.write(partial(outbox.set_urgency, item=urgent, urgency=Urgency.GUEST_ATTENDED))
            return None
        if not room.holds(len(earlier) + 1):
            # A card is worded when it is sent, so it is never old news.
            earlier = [item for item in earlier if item.purpose is not Purpose.CARD]
            foldable = digests.leading_foldable(earlier)
            if len(foldable) > 1:
                earlier[: len(foldable)] = [await self._fold(foldable, is_preface=True)]
        if urgent.urgency is Urgency.ANSWER and _are_too_long_to_wait_for(earlier, room):
            return urgent
        return earlier[0] if earlier else urgent

    async def _next_routine(self, chat: str, queue: _Queue, room: Room) -> OutboxItem | None:
        begun = await self._store.quick_read(partial(outbox.begun, chat=chat))
        if begun := [item for item in begun if not item.urgency.is_of_guests]:
            return begun[0]
        count = sum(urgency in (Urgency.CARD, Urgency.ROUTINE) for urgency in queue.urgencies)
        is_long = max(room.delay_of_more(count - 1), self._waited(queue.oldest)) > FOLD_AFTER
        if count < FEWEST_FOLDED or not is_long or room.holds(count):
            return queue.most_urgent
        found = await self._store.quick_read(partial(outbox.routine_in_brief, chat=chat))
        if found.runs == 1 and count < FEWEST_FOLDED_OF_ONE_RUN:
            return queue.most_urgent
        if 0 <= self._clock.now() - found.newest_at < SETTLE_FOR and 0 <= self._waited(queue.oldest) < FOLD_AFTER:
            room.pause_routine(SETTLE_FOR)
            return None
        read = partial(digests.foldable, chat=chat, limit=MOST_FOLDED, characters=MOST_CHARACTERS_FOLDED)
        items = await self._store.read(read)
        return await self._fold(items, is_preface=False) if len(items) >= FEWEST_FOLDED else queue.most_urgent

    async def _fold(self, items: Sequence[OutboxItem], *, is_preface: bool) -> OutboxItem:
        word = partial(digests.worded, items, self._audiences, self._clock.now(), is_preface)
        return await self._store.write(partial(digests.queue, items, await self._store.read(word)))

    def _waited(self, item: OutboxItem) -> float:
        return self._clock.now() - item.created_at


def _queue_of(chat: str, tx: Tx) -> _Queue | None:
    if outbox.dead_chat(tx, chat) or not (most_urgent := outbox.most_urgent(tx, chat)):
        return None
    urgencies = outbox.urgencies(tx, chat, COUNTED)
    return _Queue((len(urgencies) > 1 and outbox.oldest(tx, chat)) or most_urgent, most_urgent, urgencies)


def _earlier(urgent: OutboxItem, tx: Tx) -> list[OutboxItem]:
    """Returns the posts that were queued before this one and are about any of its runs, oldest first."""
    about = {urgent.run_id} if urgent.run_id else set(urgent.covers)
    if not about:
        return []
    if urgent.run_id:
        own = outbox.earlier_of_run(tx, urgent, urgent.run_id, MOST_FOLDED)
    else:
        own = outbox.routine(tx, urgent.chat, MOST_FOLDED, MOST_CHARACTERS_FOLDED)
    found = {item.id: item for item in (*own, *outbox.begun(tx, urgent.chat)) if item.id < urgent.id}
    return [item for _, item in sorted(found.items()) if item.run_id in about or not about.isdisjoint(item.covers)]


def _are_too_long_to_wait_for(items: Sequence[OutboxItem], room: Room) -> bool:
    """An answer gives the present state, so it can go ahead of its run's long result or many files and stay true."""
    messages = 0
    for item in items[: MESSAGES_BEFORE_AN_ANSWER + 1]:
        parts = sum(len(room.split(card)) for card in unpack(item.payload)) if item.payload else 1
        messages += parts - item.parts_sent
    return messages > MESSAGES_BEFORE_AN_ANSWER and not room.holds(messages + 1)
