"""A run's own card, which is worded when it is posted or edited so that it is current."""

import hashlib

from handrail.adapters.messages import Card, Place
from handrail.bot.access.guest_view import view_of
from handrail.bot.delivery import guests
from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.event_messages import new_card
from handrail.bot.delivery.payloads import pack
from handrail.bot.wording.guests import card as guest_card
from handrail.bot.wording.status import run_card
from handrail.runtime.status import summarise
from handrail.storage.records.chats import Fallback, RunCard
from handrail.storage.tables import cards, outbox, runs
from handrail.storage.transaction import Tx


def worded(audiences: Audiences, card: RunCard, now: float, tx: Tx) -> tuple[Place, Card]:
    """Returns where the card is, and what it should say. It may be in private if its run's chat refused it."""
    run = runs.get(tx, card.run_id)
    if origin := run.guest_origin:
        return Place(origin.chat, origin.thread), guest_card(audiences.words_for_guest(run, now), view_of(tx, run))
    [place] = audiences.of_run(run)
    summary = summarise(tx, run, now)
    card.refresh_at = summary.estimate.valid_until if summary.estimate else None
    return place if place.chat == card.chat else Place(card.chat), run_card(audiences.words(run, place, now), summary)


def post_again(tx: Tx, audiences: Audiences, run_id: int, now: float, *fallbacks: Fallback) -> None:
    run = runs.get(tx, run_id)
    cards.forget_message(tx, run_id)
    if run.guest_origin:
        return guests.release_card(tx, run, audiences.words_for_guest(run, now))
    [place] = audiences.of_run(run)
    outbox.add(tx, new_card(run, audiences.words(run, place, now)).model_copy(update={"fallbacks": list(fallbacks)}))


def digest(content: Card) -> str:
    return hashlib.sha256(pack(content).encode()).hexdigest()[:16]
