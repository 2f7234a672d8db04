"""Turns the runtime's notices into messages. Each notice is removed in the transaction that queues its messages."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from handrail.bot.delivery import bulk_stops, delivery_reports, guests, passed_on, settling
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.event_messages import EVERY_COPY, new_card
from handrail.bot.delivery.guest_urgency import urgency_of
from handrail.bot.delivery.moves import without_news_for_both_ids
from handrail.bot.delivery.routing import EventRouter
from handrail.runtime.base.clock import Clock
from handrail.storage.records.chats import Outgoing, Purpose
from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.runs import RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import cards, events, message_links, notices, outbox, runs
from handrail.storage.tables.guests import note_chat
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

BATCH = 100
GUESTS_BATCH = 8
"""So few that neither staff's notices nor a commit with a reply to staff are kept waiting."""
QUICK_ANSWER_SECONDS = 5.0
"""A run of the default task gets no card if it ends within this time, and has had nothing else to say."""
NEW_CARD_SECONDS = 0.3
"""Any other run's card is held back this long, unless the run has news sooner, so that an instant run needs none."""

Worded = tuple[RunRecord, Event, list[Outgoing]]


class Relay:
    """Any process may relay any notice, so that `chat` can work beside `serve`."""

    def __init__(self, store: Store, clock: Clock, audiences: Audiences) -> None:
        self._store = store
        self._clock = clock
        self._audiences = audiences
        self._one_at_a_time = asyncio.Lock()
        self._has_new_cards = asyncio.Event()
        self._new_cards_due = 0.0
        """When the last of the cards that this process has held back for `NEW_CARD_SECONDS` falls due."""
        self.outcomes_relayed = 0
        """How many times it has relayed that a message to a requester was delivered or not."""

    async def drain(self, *, moves: bool = False, new_cards: bool = False) -> None:
        """Relays every pending notice. `moves` includes those of mere progress, which never run out under load.

        With `new_cards`, none is held back any longer.
        """
        while await self._relay(_next_of_all):
            pass
        await self._update_cards(moves=moves, new_cards=new_cards)

    async def drain_for(self, run_id: int | None) -> None:
        """Relays the notices of staff's runs and of this one, however many of other guests' are pending."""
        while await self._relay(partial(_next_for, run_id)):
            pass

    async def show_moves(self) -> None:
        await self.drain_for(None)
        await self._update_cards(moves=True, new_cards=False)

    async def _relay(self, pending: Callable[[Tx], tuple[list[int], bool]]) -> bool:
        """Relays one batch, and returns whether there may be more. Others get their turn between two batches."""
        async with self._one_at_a_time:
            worded, has_more = await self._store.read(partial(self._word_pending, pending))
            if worded:
                await self._store.write(partial(self._queue, worded))
                for run, event, _ in worded:
                    if event.kind is EventKind.ACCEPTED and self._waits_for_news(run):
                        self._new_cards_due = event.at + NEW_CARD_SECONDS
                        self._has_new_cards.set()
                    self.outcomes_relayed += event.kind in passed_on.OF_A_DELIVERY
            return has_more

    async def _update_cards(self, *, moves: bool, new_cards: bool) -> None:
        async with self._one_at_a_time:
            now = self._clock.now()
            if new_cards:
                await self._release_cards(self._new_cards_due)
            if moves and await self._store.read(partial(_has_moves, now)):
                await self._store.write(partial(self._show_moves, now))

    async def release_new_cards(self) -> None:
        """Waits for new cards, and releases them together. It waits in real time, since a test's clock stands still."""
        await self._has_new_cards.wait()
        self._has_new_cards.clear()
        due = self._new_cards_due
        await asyncio.sleep(NEW_CARD_SECONDS)
        async with self._one_at_a_time:
            await self._release_cards(due)

    async def _release_cards(self, due: float) -> None:
        if await self._store.read(partial(cards.due, now=due)):
            await self._store.write(partial(self._release_due, due))

    def _word_pending(self, pending: Callable[[Tx], tuple[list[int], bool]], tx: Tx) -> tuple[list[Worded], bool]:
        ids, has_more = pending(tx)
        found = [(runs.get(tx, event.run_id), event) for each in ids if (event := events.find(tx, each))]
        return [(run, event, self._word(tx, run, event)) for run, event in found], has_more and bool(found)

    def _word(self, tx: Tx, run: RunRecord, event: Event) -> list[Outgoing]:
        router = EventRouter(tx, self._audiences, run, event, self._clock.now())
        is_silent = self._is_of_a_blocked_guest(tx, run) and event.kind is not EventKind.PASSED_ON
        try:
            return [each for each in router.messages() if not (is_silent and each.to_guest)]
        except (ValueError, LookupError, TypeError, ArithmeticError):  # one odd record must not silence every run
            log.exception("Cannot word event %d of R%d", event.id, run.id)
            return list(router.apologies())

    def _is_of_a_blocked_guest(self, tx: Tx, run: RunRecord) -> bool:
        """They are sent nothing more but an operator's own words. The block commits with the notices that it causes."""
        return bool(run.guest_origin) and self._audiences.people.as_of(tx).is_blocked(run.requester)

    def _queue(self, worded: list[Worded], tx: Tx) -> None:
        for run, event, messages in worded:
            if not notices.take(tx, event.id):
                continue
            settling.after_event(tx, self._audiences, event, self._clock.now())
            if run.origin and event.kind is EventKind.ACCEPTED and (due_at := self._card_due(run, event)):
                cards.create(tx, run.id, run.origin.chat, due_at=due_at)
                continue
            if in_bulk := bulk_stops.stands_in_for(tx, event):
                own_chat = run.origin.chat if run.origin else None
                messages = [
                    each
                    for each in messages
                    if own_chat not in (each.chat, each.unless_in) or each.purpose is Purpose.REPLY
                ]
            if run.guest_origin:
                if event.kind is EventKind.ACCEPTED:
                    note_chat(tx, run.guest_origin.chat, run.requester, event.at)
                guests.plan_card(tx, run, event, has_a_post=any(each.to_guest for each in messages))
            elif not in_bulk and cards.is_held_back(tx, run.id):
                if run.firing and event.kind is EventKind.RESTARTED:
                    continue
                self._release_card(tx, run, wanted=event.kind not in (EventKind.COMPLETED, EventKind.CLOSED))
                is_no_news = event.kind is EventKind.COMPLETED and _posts_only_failures(run)
                if is_no_news or event.detail.get("unchanged"):  # Only its followers hear of it.
                    messages = [outgoing for outgoing in messages if outgoing.purpose is Purpose.REPLY]
            delivery_reports.note_unposted(tx, run, event, messages)
            for outgoing in without_news_for_both_ids(tx, messages):
                outgoing.kind, outgoing.after_event = event.kind, event.id
                if outgoing.purpose is Purpose.CARD:
                    cards.create(tx, run.id, outgoing.chat)
                if passed_on.is_a_second_copy(tx, outgoing):
                    continue
                if outgoing.chat != EVERY_COPY:
                    outbox.add(tx, outgoing, urgency=urgency_of(outgoing, run, event))
                    continue
                for chat in message_links.chats_with(tx, outgoing.question_id or 0):
                    outbox.add(tx, outgoing.model_copy(update={"chat": chat}))
            cards.mark_stale(tx, run.id)

    def _show_moves(self, now: float, tx: Tx) -> None:
        self._release_due(now, tx)
        notices.take_moves(tx)
        cards.mark_stale_by_time(tx, now)

    def _card_due(self, run: RunRecord, accepted: Event) -> float | None:
        """Returns until when a new run's card is held back, or None. It is posted sooner if the run has other news."""
        if _posts_only_failures(run):
            return cards.NEVER
        if run.firing:
            return cards.NEVER if run.firing.quiet else None
        if accepted.detail.get("default"):
            return accepted.at + QUICK_ANSWER_SECONDS
        return accepted.at + NEW_CARD_SECONDS if self._waits_for_news(run) else None

    def _waits_for_news(self, run: RunRecord) -> bool:
        return bool(run.origin and not run.firing and self._audiences.is_spared_repeats(run.origin.chat))

    def _release_due(self, now: float, tx: Tx) -> None:
        for run_id in cards.due(tx, now):
            run = runs.get(tx, run_id)
            if not run.guest_origin:
                self._release_card(tx, run, wanted=not run.state.final)
            elif self._is_of_a_blocked_guest(tx, run):
                cards.hold_back(tx, run_id)
            elif not notices.pending_of_guests_run(tx, run_id, 1):  # One of them may make the card needless.
                guests.release_card(tx, run, self._audiences.words_for_guest(run, now))

    def _release_card(self, tx: Tx, run: RunRecord, *, wanted: bool) -> None:
        # A card that was held back only briefly is queued like any other, and `order.py` drops it if it is needless.
        if not wanted and (cards.due_at(tx, run.id) or 0) >= run.created_at + QUICK_ANSWER_SECONDS:
            return cards.remove(tx, run.id)
        [place] = self._audiences.of_run(run)
        cards.create(tx, run.id, place.chat)
        outbox.add(tx, new_card(run, self._audiences.words(run, place, self._clock.now())))


def _posts_only_failures(run: RunRecord) -> bool:
    return run.reporter is not None and run.reporter.notify == "failures"


def _next_for(run_id: int | None, tx: Tx) -> tuple[list[int], bool]:
    of_staff, own = notices.pending_events(tx, BATCH), notices.pending_of_guests_run(tx, run_id or 0, BATCH)
    return of_staff + own, BATCH in (len(of_staff), len(own))


def _next_of_all(tx: Tx) -> tuple[list[int], bool]:
    """Guests' notices wait until staff's are done."""
    if len(of_staff := notices.pending_events(tx, BATCH)) == BATCH:
        return of_staff, True
    of_guests = notices.pending_events(tx, GUESTS_BATCH, of_guests=True)
    return of_staff + of_guests, len(of_guests) == GUESTS_BATCH


def _has_moves(now: float, tx: Tx) -> bool:
    return notices.any_moves(tx) or bool(cards.due(tx, now)) or cards.any_to_refresh(tx, now)
