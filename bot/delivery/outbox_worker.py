"""Empties the outbox and edits stale cards: one call for each slot that `slots.py` gives a chat."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

from handrail.adapters.adapter import Adapter, Rate
from handrail.adapters.errors import ChatGone, ChatMoved, PlatformError, Throttled
from handrail.adapters.messages import Move, Place
from handrail.bot.access.membership import Membership
from handrail.bot.delivery import failure_reports, former_members, private_copies
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.editor import Editor
from handrail.bot.delivery.event_messages import update
from handrail.bot.delivery.moves import Moves
from handrail.bot.delivery.order import Order, Room
from handrail.bot.delivery.rate_limit import RateLimiter
from handrail.bot.delivery.sender import Sender
from handrail.bot.delivery.slots import Lane, Slot, SlotQueue
from handrail.runtime.base.clock import Clock
from handrail.runtime.base.supervisor import Supervisor
from handrail.storage.records.chats import Obstacle, OutboxItem, Outgoing, RunCard, Urgency
from handrail.storage.records.reviews import ReviewState
from handrail.storage.store import Store
from handrail.storage.tables import cards, guests, moved_chats, outbox, reviews
from handrail.storage.transaction import Notification, Operation, Tx

log = logging.getLogger(__name__)

FIRST_BACKOFF, LONGEST_BACKOFF = 1.0, 30.0
STUCK_AFTER = 120.0
REPORTED_AFTER = 600.0
FINISH_WITHIN = 3.0
CHATS_A_POLL = 200
THROTTLED_EVERYWHERE = 3
"""When this many chats in a row are throttled, it is the platform's overall limit that has been reached."""


class _Failure(NamedTuple):
    since: float
    error: str
    backoff: float
    is_reported: bool = False


class OutboxWorker:
    def __init__(
        self,
        store: Store,
        clock: Clock,
        audiences: Audiences,
        adapters: Collection[Adapter],
        membership: Membership,
        moves: Moves,
    ) -> None:
        self._moves = moves
        self._membership = membership
        self._audiences = audiences
        self._store = store
        self._clock = clock
        self._senders = {adapter.platform: Sender(store, clock, audiences, adapter) for adapter in adapters}
        self._editors = {name: Editor(store, clock, audiences, each.adapter) for name, each in self._senders.items()}
        self._order = Order(store, clock, audiences)
        self._rate_limiter = RateLimiter(clock)
        self._slots = SlotQueue(clock, self._rate_limiter, self._rates_of, self._start_turn)
        self._supervisor = Supervisor("Posting to a chat")
        self._is_open = False
        self._turns: dict[Lane, asyncio.Task[None]] = {}
        self._turn_ended = asyncio.Event()
        self._next_urgency: dict[Lane, Urgency] = {}
        """What each lane will ask for once the turn that is under way in its chat has ended."""
        self._behind: set[str] = set()
        """The chats whose posts have had to wait since they last had none."""
        self._failing: dict[Lane, _Failure] = {}
        self._throttled: defaultdict[str, set[str]] = defaultdict(set)
        """For each platform, the chats that it has throttled since it last took a call."""
        self._last_taken: dict[str, float] = {}
        """For each platform, when it last took a call."""
        self._last_seen = 0
        self._polled_to: dict[tuple[str, str], str] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._is_open, self._last_seen = True, 0
        giving_slots = self._supervisor.start(self._slots.run)
        try:
            with self._store.listening(Notification.OUTBOX, lambda subject: self._want(*outbox.announced(subject))):
                yield
        finally:
            self._is_open = False
            self._slots.clear()
            giving_slots.cancel()
            # A call that is cut off would have to be repeated, so those under way get a moment to be confirmed.
            tasks = [giving_slots, *self._turns.values()]
            try:
                await asyncio.wait(tasks, timeout=FINISH_WITHIN)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                self._turn_ended.set()

    def queuing(self, reply: Outgoing) -> Operation[None]:
        """Returns the write that queues a reply. If that can go at once it is marked as attempted, to save a commit."""
        lane = Lane(reply.chat, editing=False)
        may_wait = self._rate_limiter.delay(self._rates_of(lane), reply.usual_urgency())
        unhindered = not may_wait and lane not in self._failing

        def queue(tx: Tx) -> None:
            goes_at_once = unhindered and outbox.is_clear(tx, reply.chat)
            outbox.add(tx, reply, attempted_at=reply.created_at if goes_at_once else None)
            # The review may have ended since this copy was worded, and the other copies been updated without it.
            review = reviews.asked_by(tx, reply.question_id) if reply.question_id else None
            if review and review.state is not ReviewState.OPEN:
                outbox.add(tx, update(review.run_id, review.question_id, reply.chat, reply.created_at))

        if unhindered:
            self._sender_for(reply.chat).untried.add(reply.key)
        return queue

    async def look_for_work(self, *, everywhere: bool = False) -> None:
        """Starts on stale cards, and on whatever was queued before this process started or by another process.

        It finds all that is newly queued, and goes through the rest a page of chats at a time unless `everywhere`.
        """
        found, self._last_seen = await self._store.quick_read(partial(outbox.queued_after, item_id=self._last_seen))
        for chat, urgency in sorted(found, key=lambda each: each[1]):
            self._want(chat, urgency)
        for platform in self._senders:
            for read in (outbox.waiting_chats, _stale_chats, _stale_chats_of_guests):
                # A semicolon is the character after the colon, so these two enclose every id of the platform.
                first, last, poll = f"{platform}:", f"{platform};", (platform, read.__name__)
                after, limit = (first, 2**31) if everywhere else (self._polled_to.get(poll, first), CHATS_A_POLL)
                page = await self._store.read(partial(read, after=after, before=last, limit=limit))
                self._polled_to[poll] = page[-1][0] if len(page) == limit else first
                for chat, urgency in page:
                    self._want(chat, urgency)

    async def idle(self, chat: str | None) -> None:
        def is_busy() -> bool:
            if chat is None:
                return bool(self._turns or self._slots.waiting)
            return any(lane in self._turns or lane in self._slots.waiting for lane in _lanes_of(chat))

        while self._is_open and is_busy():
            self._turn_ended.clear()
            await self._turn_ended.wait()

    def problem(self) -> str | None:
        for lane, failure in self._failing.items():
            if (seconds := self._clock.now() - failure.since) >= STUCK_AFTER:
                return f"Delivery to {lane.chat} has been failing for {seconds:.0f} s: {failure.error}"
        return self._supervisor.problem()

    def _sender_for(self, chat: str) -> Sender:
        return self._senders[Place(chat).platform]

    def _rates_of(self, lane: Lane) -> Sequence[Rate]:
        return self._sender_for(lane.chat).adapter.rates(Place(lane.chat), editing=lane.editing)

    def _want(self, chat: str, urgency: Urgency) -> None:
        if not self._is_open or Place(chat).platform not in self._senders:
            return
        lane, posts = Lane(chat, urgency.is_edit), Lane(chat, editing=False)
        if lane.editing and posts in self._failing:
            return  # it is asked for again when a post has got through
        if lane in self._turns or posts in self._turns:
            self._next_urgency[lane] = min(urgency, self._next_urgency.get(lane, urgency))
            return
        self._slots.request(lane, urgency)
        if not lane.editing and lane in self._slots.waiting:
            self._behind.add(chat)

    def _start_turn(self, slot: Slot) -> None:
        self._turns[slot.lane] = asyncio.create_task(self._take_turn(slot))

    async def _take_turn(self, slot: Slot) -> None:
        chat, was_used = slot.lane.chat, True
        left: list[Urgency] = []

        async def call() -> None:
            nonlocal was_used
            was_used = self._is_open and await self._call(slot)

        async def look_ahead() -> None:
            for lane in _lanes_of(chat):
                self._next_urgency.pop(lane, None)
            left[:] = await self._store.quick_read(partial(_work_left, chat))

        try:
            await self._supervisor.run(call)
            await self._supervisor.run(look_ahead)
        finally:
            del self._turns[slot.lane]
            self._turn_ended.set()
            self._slots.release(slot, was_used=was_used)
        left += [self._next_urgency.pop(lane) for lane in _lanes_of(chat) if lane in self._next_urgency]
        if all(urgency.is_edit != slot.lane.editing for urgency in left):
            self._failing.pop(slot.lane, None)
        if all(urgency.is_edit for urgency in left):
            self._behind.discard(chat)
        for urgency in sorted(left):
            self._want(chat, urgency)

    async def _call(self, slot: Slot) -> bool:
        """Makes the lane's next call and deals with its failure. Returns False if there was no call to make."""
        lane, chat = slot.lane, slot.lane.chat
        sender, throttled = self._sender_for(chat), self._throttled[Place(chat).platform]
        editor = self._editors[Place(chat).platform]
        if lane.editing:
            work = await self._store.quick_read(partial(_next_edit, chat))
        else:
            pause = partial(self._slots.pause, lane.routine_key)
            room = Room(chat in self._behind, partial(self._delay_after, slot), sender.adapter.split, pause)
            work = await self._order.next_post(chat, room)
        if work is None:
            await self._copy_kept_posts(chat)
            return False
        if await self._is_withheld(work):
            await self._store.write(partial(former_members.withhold, work, self._clock.now()))
            return False
        if isinstance(work, OutboxItem) and work.unless_in:
            is_absent = await self._membership.may_be_absent(chat, work.unless_in)
            await self._store.write(partial(outbox.settle_condition, item=work, is_needed=is_absent))
            return False
        try:
            if isinstance(work, OutboxItem):
                await (editor.edit_next if lane.editing else sender.post_next_part)(work)
            elif not await editor.refresh(work):
                return False
            throttled.clear()
            self._last_taken[Place(chat).platform] = self._clock.now()
        except Throttled as error:
            throttled.add(chat)
            keys = [rate.key for rate in slot.rates] or [lane.key]
            for key in keys if len(throttled) >= THROTTLED_EVERYWHERE else keys[:1]:
                self._slots.pause(key, error.retry_after)
        except ChatMoved as error:
            await self._moves.follow(Move(chat, error.chat, keeps_messages=False))
        except ChatGone as error:
            log.warning("Holding messages for %s, which cannot be reached: %s", chat, error)
            await self._look_up_name(chat)
            await self._store.write(partial(self._hold, work, error))
            await self._copy_kept_posts(chat)
        except PlatformError as error:
            await self._back_off(lane, work, error)
            return True
        self._failing.pop(lane, None)
        return True

    async def _back_off(self, lane: Lane, work: OutboxItem | RunCard, error: PlatformError) -> None:
        now = self._clock.now()
        since, _, backoff, is_reported = self._failing.get(lane, _Failure(now, "", FIRST_BACKOFF))
        log.warning("Cannot deliver to %s, and will try again in %g s: %s", lane.chat, backoff, error)
        # While the whole platform is down, an alert would only arrive once there was nothing left to do.
        is_up = self._last_taken.get(Place(lane.chat).platform, 0) > since
        is_due = is_up and not (is_reported or lane.editing) and now - since >= REPORTED_AFTER
        self._failing[lane] = _Failure(since, str(error), min(backoff * 2, LONGEST_BACKOFF), is_reported or is_due)
        self._slots.pause(lane.key, backoff)
        if is_due:
            await self._look_up_name(lane.chat)
            failed = failure_reports.failure(lane.chat, work.run_id, error, now, Obstacle.FAILING)
            await self._store.write(partial(failure_reports.report, audiences=self._audiences, failed=failed))

    def _hold(self, work: OutboxItem | RunCard, error: ChatGone, tx: Tx) -> None:
        """Marks the chat as unreachable, which keeps its messages until someone writes to the bot there."""
        if moved_chats.find(tx, work.chat):  # It moved during the call, and its messages have gone with it.
            return
        now = self._clock.now()
        outbox.mark_dead(tx, work.chat, str(error), now)
        failure_reports.report(tx, self._audiences, failure_reports.failure(work.chat, work.run_id, error, now))

    async def _copy_kept_posts(self, chat: str) -> None:
        while await self._store.quick_read(partial(outbox.newly_kept, chat=chat, limit=1)):
            await self._look_up_name(chat)
            await self._store.write(partial(private_copies.of_kept_posts, self._audiences, chat, self._clock.now()))

    async def _look_up_name(self, chat: str) -> None:
        await self._audiences.chat_names.look_up(self._sender_for(chat).adapter, chat, self._clock.now())

    async def _is_withheld(self, work: OutboxItem | RunCard) -> bool:
        is_withheld = partial(former_members.is_withheld, self._audiences, work)
        return bool(self._audiences.people.guest_platforms) and await self._store.quick_read(is_withheld)

    def _delay_after(self, slot: Slot, posts: int) -> float:
        return self._rate_limiter.delay(slot.rates, calls=posts) if posts > 0 else 0


def _lanes_of(chat: str) -> tuple[Lane, Lane]:
    return Lane(chat, editing=False), Lane(chat, editing=True)


def _stale_chats(tx: Tx, after: str, before: str, limit: int) -> list[tuple[str, Urgency]]:
    return [(chat, Urgency.CARD_EDIT) for chat in cards.stale_chats(tx, after, before, limit)]


def _stale_chats_of_guests(tx: Tx, after: str, before: str, limit: int) -> list[tuple[str, Urgency]]:
    return [(chat, Urgency.GUEST_EDIT) for chat in cards.stale_chats(tx, after, before, limit, of_guests=True)]


def _next_edit(chat: str, tx: Tx) -> OutboxItem | RunCard | None:
    return None if outbox.dead_chat(tx, chat) else outbox.next_edit(tx, chat) or cards.stalest_in(tx, chat)


def _work_left(chat: str, tx: Tx) -> list[Urgency]:
    """Returns the urgency of the chat's next post and of its next edit, for those that it has."""
    if outbox.dead_chat(tx, chat):
        return []
    edit = outbox.next_edit(tx, chat) or cards.stalest_in(tx, chat)
    edits = [edit.urgency] if isinstance(edit, OutboxItem) else []
    if isinstance(edit, RunCard):
        edits = [Urgency.GUEST_EDIT if guests.is_guests_chat(tx, chat) else Urgency.CARD_EDIT]
    return outbox.urgencies(tx, chat, 1) + edits
