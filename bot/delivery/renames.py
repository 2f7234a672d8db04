"""Has a run's card edited when the name of someone on it becomes known, or changes."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial

from handrail.adapters.shared.plain_text import plain
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.wording.status import run_card
from handrail.runtime.base.clock import Clock
from handrail.runtime.status import summarise
from handrail.storage.store import Store
from handrail.storage.tables import cards, runs
from handrail.storage.transaction import Tx

LIVE_CARDS, ENDED_CARDS = 200, 20
"""Only the cards of the latest runs are checked. An older live one gets the name when its run next moves."""


async def show_names(store: Store, clock: Clock, audiences: Audiences, people: Collection[str]) -> None:
    names = {audiences.people.directory.name_of(person) or person for person in people}
    if run_ids := await store.read(partial(_runs_that_show, names, audiences, clock.now())):
        await store.write(partial(_mark_stale, run_ids))


def _mark_stale(run_ids: Collection[int], tx: Tx) -> None:
    for run_id in run_ids:
        cards.mark_stale(tx, run_id)


def _runs_that_show(names: Collection[str], audiences: Audiences, now: float, tx: Tx) -> list[int]:
    """An edit uses up a platform's rate, so the cards that name none of these people are left alone."""
    found = []
    for run_id in cards.latest(tx, LIVE_CARDS, live=True) + cards.latest(tx, ENDED_CARDS, live=False):
        run = runs.get(tx, run_id)
        with suppress(ValueError, LookupError, TypeError, ArithmeticError):  # One odd record must not end the service.
            [place] = audiences.of_run(run)
            text = plain(run_card(audiences.words(run, place, now), summarise(tx, run, now)))
            found += [run_id] if any(name in text for name in names) else []
    return found
