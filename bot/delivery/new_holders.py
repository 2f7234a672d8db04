"""Shows someone who has just been given a role what already waits for it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from handrail.adapters.messages import Card, Place
from handrail.bot.access.awaited import Awaited, awaited_by
from handrail.bot.access.people import People
from handrail.bot.delivery.copies import queue_updates
from handrail.bot.delivery.event_messages import outgoing
from handrail.bot.delivery.payloads import pack
from handrail.bot.wording import access, reminders, reviews, takeover_brief, takeovers
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.stop import MOST_IN_A_FILE
from handrail.runtime.roles import MEMBER
from handrail.runtime.status import Status, effects, status_of, summarise
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.tables import cards as run_cards
from handrail.storage.tables import events, outbox, waits
from handrail.storage.tables.access import Change
from handrail.storage.transaction import Tx

MOST_SHOWN = 5
RUNS_READ = 25


def show_what_waits(tx: Tx, change: Change, chat: str, words: Words) -> None:
    """`chat` is their private one, since the runs may have begun anywhere."""
    assert words.listed, "a reply is worded with the roles at hand"
    people, place = words.listed.as_of(tx), Place(chat)
    words = replace(words, reader=change.subject, listed=people, own_zone=people.directory.zone_of(change.subject))
    found = list(islice(_waiting(tx, people, change.subject, change.object), MOST_SHOWN + 1))
    if not found:
        return
    opening = access.waiting_already(words, change.object, min(len(found), MOST_SHOWN), len(found) > MOST_SHOWN)
    outbox.add(tx, outgoing(None, place, words, pack(opening)))
    for run, awaited in found[:MOST_SHOWN]:
        cards, copy_of = _cards(tx, words, run, status_of(tx, run), awaited)
        if copy_of:  # Its other copies name who may act.
            queue_updates(tx, run.id, copy_of, words.now)
        run_cards.mark_stale(tx, run.id)
        payload = pack(*(replace(card, silent=True) for card in cards))
        outbox.add(tx, outgoing(run, place, words, payload, question_id=copy_of))


def _waiting(tx: Tx, people: People, account: str, role: str) -> Iterator[tuple[RunRecord, Awaited]]:
    """Yields what they can act on now and could not before, with the run that has waited longest first."""
    others = people.given_to(account) - {role, MEMBER}
    was_a_member = others or (role != MEMBER and people.was_given(account, MEMBER))
    had = others | {MEMBER} if was_a_member else frozenset()
    if not (gained := {role, MEMBER} - had):
        return
    for run in waits.longest(tx, None, RUNS_READ, waits.Person(account, gained, people.accounts_of(account))).runs:
        for awaited in awaited_by(summarise(tx, run), people):
            if account in awaited.accounts and not gained.isdisjoint(awaited.roles) and had.isdisjoint(awaited.roles):
                yield run, awaited


def _cards(
    tx: Tx, words: Words, run: RunRecord, status: Status, awaited: Awaited
) -> tuple[tuple[Card, ...], int | None]:
    """They have seen none of it, so a review comes with its content and a takeover with its package."""
    if awaited.wait and (review := awaited.wait.review):
        return reviews.cards(tx, words, run, review), review.question_id
    if run.state is State.HELD and run.hold and (held := events.find(tx, run.hold.id)):
        package = takeover_brief.of_run(tx, words, held, status, effects(tx, run.id, MOST_IN_A_FILE))
        return (package, takeovers.claim_card(words, run, held.id)), held.id
    card, copy_of = reminders.what_is_needed(tx, words, run, status, awaited)
    return (card,), copy_of
