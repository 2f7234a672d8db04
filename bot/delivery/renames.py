"""Has posted cards edited when the name of someone on them becomes known, or changes."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

from handrail.adapters.messages import Card
from handrail.adapters.shared.plain_text import plain
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.copies import open_question, queue_updates
from handrail.bot.wording import reviews, takeovers
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.status import run_card
from handrail.runtime.base.clock import Clock
from handrail.runtime.status import open_waits, status_of, summarise
from handrail.runtime.values.payloads import Question
from handrail.storage.records.calls import CallKind
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.store import Store
from handrail.storage.tables import cards, events, runs, waits
from handrail.storage.tables import reviews as review_table
from handrail.storage.transaction import Tx

LIVE_CARDS, ENDED_CARDS = 200, 20
"""Only the cards of the latest runs are checked. An older live one gets the name when its run next moves."""
WAITING_RUNS, OPEN_OF_A_RUN = 50, 10

# One odd record must not end the service.
_skipping_odd_records = partial(suppress, ValueError, LookupError, TypeError, ArithmeticError)


async def show_names(store: Store, clock: Clock, audiences: Audiences, people: Mapping[str, float]) -> None:
    """`people` has the moment at which each name was learnt. An edit uses up a platform's rate, so few are made."""
    names, now = {audiences.people.directory.name_of(each) or each: at for each, at in people.items()}, clock.now()
    run_ids = await store.read(partial(_runs_that_show, names, audiences, now))
    copies = await store.read(lambda tx: list(_copies_that_lack(names, audiences, now, tx)))

    def queue(tx: Tx) -> None:
        for run_id in run_ids:
            cards.mark_stale(tx, run_id)
        for run_id, question_id in copies:
            queue_updates(tx, run_id, question_id, now)

    if run_ids or copies:
        await store.write(queue)


def _runs_that_show(names: Mapping[str, float], audiences: Audiences, now: float, tx: Tx) -> list[int]:
    found = []
    for run_id in cards.latest(tx, LIVE_CARDS, live=True) + cards.latest(tx, ENDED_CARDS, live=False):
        run = runs.get(tx, run_id)
        with _skipping_odd_records():
            for place in audiences.of_run(run):
                text = plain(run_card(audiences.words(run, place, now), summarise(tx, run, now)))
                found += [run_id] if any(name in text for name in names) else []
    return found


def _copies_that_lack(
    names: Mapping[str, float], audiences: Audiences, now: float, tx: Tx
) -> Iterator[tuple[int, int]]:
    """An edit takes away a card's mentions, so one that was asked for after the name was learnt is left alone."""
    words = audiences.words_without_a_run(audiences.language, now)
    for run in waits.newest(tx, None, WAITING_RUNS, before=2**62).runs:
        with _skipping_odd_records():
            for question_id, asked_at, card in _open_cards(tx, words, run):
                text = plain(card)
                if any(asked_at < learnt_at and name in text for name, learnt_at in names.items()):
                    yield run.id, question_id


def _open_cards(tx: Tx, words: Words, run: RunRecord) -> Iterator[tuple[int, float, Card]]:
    """Yields the run's open reviews, its questions and its takeover, each after the id and the time of its event."""
    for review in review_table.open_in(tx, run.id, OPEN_OF_A_RUN):
        yield review.question_id, review.asked_at, reviews.cards(tx, words, run, review)[-1]
    for call in open_waits(tx, run, OPEN_OF_A_RUN):
        if call.kind is CallKind.ASK and (asked := events.find(tx, Question.model_validate(call.detail).question_id)):
            yield asked.id, asked.at, open_question(words, run, asked, is_shared=True)
    if run.state is State.HELD and run.hold and (held := events.find(tx, run.hold.id)):
        yield held.id, held.at, takeovers.top_post(words, run, held, status_of(tx, run))
