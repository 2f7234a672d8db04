"""Removes what is older than the settings say, in batches small enough for runs to go on between them."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

from handrail.bot.conversation.forms.base import EXPIRES_AFTER
from handrail.bot.delivery import settling
from handrail.bot.settings.schema import Retention
from handrail.runtime.base.clock import Clock
from handrail.storage.errors import StorageError
from handrail.storage.store import Store
from handrail.storage.tables import forms, open_cards
from handrail.storage.tables.retention import digests_in_use, messages_handled_before, runs_ended_before
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

DAY = 86_400
FIRST_AFTER, EVERY = 60, 3600
RUNS_A_BATCH, MESSAGES_A_BATCH = 20, 1000


async def keep_pruning(store: Store, clock: Clock, retention: Retention) -> None:
    await asyncio.sleep(FIRST_AFTER)
    while True:
        try:
            await prune(store, clock.now(), retention)
        except (StorageError, OSError) as error:
            log.error("Old records could not be removed: %s", error)
        await asyncio.sleep(EVERY)


async def prune(store: Store, now: float, retention: Retention) -> None:
    before = now - retention.messages_days * DAY
    await _in_batches(store, partial(messages_handled_before, moment=before, limit=MESSAGES_A_BATCH))
    await store.write(partial(_expire_forms, now))
    await store.write(partial(open_cards.remove_requests_before, moment=before))
    if retention.runs_days is None:
        return
    before = now - retention.runs_days * DAY
    if count := await _in_batches(store, partial(runs_ended_before, moment=before, limit=RUNS_A_BATCH)):
        log.info("Removed %d runs that ended over %g days ago", count, retention.runs_days)
        if await asyncio.to_thread(store.files.listed):
            a_day_ago = time.time() - DAY  # a newer file may be waiting for the record that names it
            in_use = await asyncio.to_thread(store.database.read, digests_in_use)
            await asyncio.to_thread(store.files.sweep, in_use, a_day_ago)


def _expire_forms(now: float, tx: Tx) -> None:
    """An expired form is kept for a day, so that a late reply can be told what became of it."""
    for form_id in forms.ids_before(tx, now - EXPIRES_AFTER):
        settling.after_form(tx, form_id, "expired", now)
    forms.remove_before(tx, now - DAY)


async def _in_batches(store: Store, remove: Callable[[Tx], int]) -> int:
    total = 0
    while count := await store.write(remove):
        total += count
    return total
