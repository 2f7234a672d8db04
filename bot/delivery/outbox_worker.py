"""Empties the outbox, with one worker for each chat: messages in order first, then the stalest card."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from handrail.adapters.adapter import Adapter
from handrail.adapters.errors import ChatGone, ChatMoved, PlatformError, Throttled
from handrail.adapters.messages import Place
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.chat_workers import ChatWorkers
from handrail.bot.delivery.payloads import pack
from handrail.bot.delivery.rate_limit import RateLimiter
from handrail.bot.delivery.routing import update
from handrail.bot.delivery.sender import Sender
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.layout import note
from handrail.runtime.base.clock import Alarm, Clock
from handrail.storage.records.chats import OutboxItem, Outgoing, Purpose, RunCard
from handrail.storage.records.reviews import ReviewState
from handrail.storage.store import Store
from handrail.storage.tables import access, cards, followers, outbox, reviews, runs
from handrail.storage.transaction import Notification, Operation, Tx

log = logging.getLogger(__name__)

FIRST_BACKOFF, LONGEST_BACKOFF = 1.0, 30.0
STUCK_AFTER = 120.0
FINISH_WITHIN = 3.0


class OutboxWorker:
    def __init__(self, store: Store, clock: Clock, audiences: Audiences, adapters: Iterable[Adapter]) -> None:
        self._store = store
        self._clock = clock
        self._senders = {adapter.platform: Sender(store, clock, audiences, adapter) for adapter in adapters}
        self._rate_limiter = RateLimiter(clock)
        self._workers = ChatWorkers("Posting to a chat", clock, self._deliver)
        self._in_flight: set[asyncio.Task[None]] = set()
        self._failing: dict[str, tuple[float, str]] = {}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with self._workers:
                with self._store.listening(Notification.OUTBOX, self._kick):
                    yield
        finally:
            # A call that is cut off would have to be repeated, so those under way get a moment to be confirmed.
            with suppress(TimeoutError):
                async with asyncio.timeout(FINISH_WITHIN):
                    await asyncio.gather(*self._in_flight, return_exceptions=True)

    async def queue_reply(self, reply: Outgoing, alongside: Operation[None]) -> None:
        """Queues a reply. If it can go at once, this commit also marks it as attempted, which saves a second commit."""
        place = Place(reply.chat)
        sender = self._senders[place.platform]
        delay = self._rate_limiter.delay(sender.adapter.rates(place, editing=False))
        unhindered = not delay and reply.chat not in self._failing

        def queue(tx: Tx) -> None:
            alongside(tx)
            goes_at_once = unhindered and outbox.is_clear(tx, reply.chat)
            outbox.add(tx, reply, attempted_at=reply.created_at if goes_at_once else None)
            # The review may have ended since this copy was worded, and the other copies been updated without it.
            review = reviews.asked_by(tx, reply.question_id) if reply.question_id else None
            if review and review.state is not ReviewState.OPEN:
                outbox.add(tx, update(review.run_id, review.question_id, reply.chat, reply.created_at))

        sender.untried.add(reply.key)
        await self._store.write(queue)

    async def look_for_work(self) -> None:
        """Starts on whatever was queued before this process started, or by another process."""
        for chat in await self._store.read(lambda tx: {*outbox.waiting_chats(tx), *cards.stale_chats(tx)}):
            self._kick(chat)

    async def idle(self, chat: str | None) -> None:
        await self._workers.idle(chat)

    def problem(self) -> str | None:
        for chat, (since, error) in self._failing.items():
            if (seconds := self._clock.now() - since) >= STUCK_AFTER:
                return f"Delivery to {chat} has been failing for {seconds:.0f} s: {error}"
        return self._workers.supervisor.problem()

    def _kick(self, chat: str) -> None:
        if Place(chat).platform in self._senders:
            self._workers.kick(chat)

    async def _deliver(self, chat: str, more_work: Alarm) -> None:
        place = Place(chat)
        sender, backoff = self._senders[place.platform], FIRST_BACKOFF
        while work := await self._store.quick_read(partial(_next_work, chat)):
            if not await self._wait_for_budget(sender.adapter, place, work, more_work):
                continue
            try:
                call = sender.refresh(work) if isinstance(work, RunCard) else sender.post_next_part(work)
                await self._see_through(call)
            except Throttled as error:
                await self._clock.sleep(error.retry_after)
            except ChatMoved as error:
                await self._store.write(partial(_move, sender, chat, error.chat, self._clock.now()))
            except ChatGone as error:
                log.warning("Holding messages for %s, which cannot be reached: %s", chat, error)
                await self._store.write(partial(_give_up_on, chat, work, str(error), self._clock.now()))
            except PlatformError as error:
                log.warning("Cannot deliver to %s, and will try again in %g s: %s", chat, backoff, error)
                self._failing[chat] = (self._failing.get(chat, (self._clock.now(),))[0], str(error))
                await self._clock.sleep(backoff)
                backoff = min(backoff * 2, LONGEST_BACKOFF)
                continue
            backoff = FIRST_BACKOFF
            self._failing.pop(chat, None)

    async def _wait_for_budget(
        self, adapter: Adapter, place: Place, work: OutboxItem | RunCard, more_work: Alarm
    ) -> bool:
        """Waits for the rate limit. Returns False if more work came first, since that may be more urgent."""
        editing = isinstance(work, RunCard) or work.purpose in (Purpose.QUESTION_ENDED, Purpose.UPDATE)
        rates = adapter.rates(place, editing=editing)
        while wait := self._rate_limiter.delay(rates, spare_only=isinstance(work, RunCard)):
            if await more_work.wait(until=self._clock.now() + wait):
                return False
        self._rate_limiter.spend(rates)
        return True

    async def _see_through(self, call: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(call)
        self._in_flight.add(task)
        task.add_done_callback(self._in_flight.discard)
        await asyncio.shield(task)


def _next_work(chat: str, tx: Tx) -> OutboxItem | RunCard | None:
    return None if outbox.dead_chat(tx, chat) else outbox.next_in(tx, chat) or cards.stalest_in(tx, chat)


def _move(sender: Sender, old: str, new: str, now: float, tx: Tx) -> None:
    runs.move_chat(tx, old, new)
    outbox.move_chat(tx, old, new)
    followers.move_chat(tx, old, new)
    for role in [role for role, chat in access.channels(tx).items() if chat == old]:
        change = access.Change(at=now, actor=Place(new).platform, kind=access.Kind.CHANNEL, subject=role, object=new)
        access.apply(tx, change)
    for run_id in cards.move_chat(tx, old, new):
        sender.replace_card(run_id, tx)


def _give_up_on(chat: str, work: OutboxItem | RunCard, cause: str, now: float, tx: Tx) -> None:
    """Marks a chat as unreachable and keeps its messages. Whoever last asked for something there hears in private."""
    outbox.mark_dead(tx, chat, cause, now)
    if isinstance(work, OutboxItem) and (person := outbox.last_person_in(tx, chat)):
        text = Words(work.language, now)("notice.unreachable", chat=chat, cause=cause)
        warning = Outgoing(
            chat=person, purpose=Purpose.REPLY, language=work.language, payload=pack(note(text)), created_at=now
        )
        outbox.add(tx, warning)
