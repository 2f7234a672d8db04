"""Turns the runtime's notices into things to post. A notice goes in the transaction that queues its message."""

import asyncio
import logging
from functools import partial

from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.routing import EVERY_COPY, Routing
from handrail.runtime.clock import Clock
from handrail.storage.chat_records import Outgoing, Purpose
from handrail.storage.records import Event, RunRecord
from handrail.storage.store import Store
from handrail.storage.tables import cards, events, links, notices, outbox, runs
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

BATCH = 100


class Relay:
    """Any process may relay any notice, so that `chat` can work beside `serve`."""

    def __init__(self, store: Store, clock: Clock, audiences: Audiences) -> None:
        self._store = store
        self._clock = clock
        self._audiences = audiences
        self._one_at_a_time = asyncio.Lock()

    async def drain(self, *, moves: bool = False) -> None:
        """`moves` includes the notices of mere progress, which are never all gone while runs are busy."""
        async with self._one_at_a_time:
            while worded := await self._store.read(self._word_pending):
                await self._store.write(partial(_queue, worded))
                if len(worded) < BATCH:
                    break
            if moves and await self._store.read(notices.any_moves):
                await self._store.write(notices.take_moves)

    def _word_pending(self, tx: Tx) -> list[tuple[Event, list[Outgoing]]]:
        pending = (events.find(tx, event_id) for event_id in notices.untold_events(tx, BATCH))
        return [(event, self._word(tx, runs.get(tx, event.run_id), event)) for event in pending if event]

    def _word(self, tx: Tx, run: RunRecord, event: Event) -> list[Outgoing]:
        routing = Routing(tx, self._audiences, run, event, self._clock.now())
        try:
            return list(routing.messages())
        except (ValueError, LookupError, TypeError, ArithmeticError):  # one odd record must not silence every run
            log.exception("Cannot word event %d of R%d", event.id, run.id)
            return list(routing.apologies())


def _queue(worded: list[tuple[Event, list[Outgoing]]], tx: Tx) -> None:
    for event, messages in worded:
        if not notices.take(tx, event.id):
            continue
        for outgoing in messages:
            if outgoing.purpose is Purpose.CARD:
                cards.create(tx, event.run_id, outgoing.chat)
            if outgoing.chat != EVERY_COPY:
                outbox.add(tx, outgoing)
                continue
            for chat in links.chats_with(tx, outgoing.question_id or 0):
                outbox.add(tx, outgoing.model_copy(update={"chat": chat}))
        cards.mark_stale(tx, event.run_id)
