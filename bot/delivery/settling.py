"""Takes the buttons off a posted card once they have lost their use, and makes it say what became of it."""

from handrail.adapters.messages import Card, Place
from handrail.bot.delivery.payloads import pack
from handrail.bot.wording.catalogue import Words
from handrail.storage.records.chats import Outgoing, Purpose
from handrail.storage.tables import open_cards, outbox
from handrail.storage.transaction import Tx


def replace_card(tx: Tx, place: Place, ref: str, card: Card, words: Words) -> None:
    """Queues an edit of any posted message. It is made within the platform's rate, and mentions nobody."""
    open_cards.remove(tx, place.chat, ref)
    _queue_edit(tx, place, ref, card, words)


def _queue_edit(tx: Tx, place: Place, ref: str, card: Card, words: Words) -> None:
    edit = Outgoing(
        chat=place.chat,
        thread=place.thread,
        ref=ref,
        purpose=Purpose.EDIT,
        language=words.language,
        payload=pack(card),
        created_at=words.now,
    )
    outbox.add(tx, edit)
