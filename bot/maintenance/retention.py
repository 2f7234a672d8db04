"""Removes what is older than the settings say, in batches small enough for runs to go on between them."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial

from handrail.bot.access.guest_view import view_of
from handrail.bot.conversation.forms.base import EXPIRES_AFTER
from handrail.bot.delivery import settling
from handrail.bot.settings.schema import Retention
from handrail.runtime.base.clock import Clock
from handrail.runtime.state.guests import close_abandoned
from handrail.runtime.status import open_waits
from handrail.storage.errors import StorageError
from handrail.storage.store import Store
from handrail.storage.tables import failed_posts, forms, guests, open_cards, published_events, refusals, runs
from handrail.storage.tables.retention import digests_in_use, messages_handled_before, runs_ended_before
from handrail.storage.transaction import Tx

log = logging.getLogger(__name__)

DAY = 86_400
FIRST_AFTER, EVERY = 60, 3600
RUNS_A_BATCH, EVENTS_A_BATCH, CHATS_A_BATCH, MESSAGES_A_BATCH = 20, 100, 200, 1000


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
    await store.write(partial(failed_posts.remove_before, moment=before))
    # A guest may have sent files for a form that they never finished.
    removed = await _in_batches(store, partial(guests.forget_chats_before, moment=before, limit=CHATS_A_BATCH))
    await _in_batches(store, partial(published_events.remove_expired, now=now, limit=EVENTS_A_BATCH))
    for run_id in await store.read(partial(guests.idle_since, moment=before)):
        await store.write(partial(_close_if_abandoned, run_id, before, now))
    for of_guests, days in {False: retention.runs_days, True: retention.guest_runs_days or retention.runs_days}.items():
        remove = partial(runs_ended_before, moment=now - (days or 0) * DAY, limit=RUNS_A_BATCH, of_guests=of_guests)
        if days and (count := await _in_batches(store, remove)):
            log.info("Removed %d runs that ended over %g days ago", count, days)
            removed += count
    for is_member, days in {True: retention.runs_days, False: retention.messages_days}.items():
        if days:
            remove = partial(refusals.remove_before, moment=now - days * DAY, is_member=is_member)
            await _in_batches(store, partial(remove, limit=MESSAGES_A_BATCH))
    if not removed:
        return
    if await asyncio.to_thread(store.files.listed):
        a_day_ago = time.time() - DAY  # a newer file may be waiting for the record that names it
        in_use = await asyncio.to_thread(store.database.read, digests_in_use)
        await asyncio.to_thread(store.files.sweep, in_use, a_day_ago)


def _close_if_abandoned(run_id: int, before: float, now: float, tx: Tx) -> None:
    run = runs.get(tx, run_id)
    if run.state_since < before and view_of(tx, run).questions:
        close_abandoned(tx, run, open_waits(tx, run, 1)[0].name, now)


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
