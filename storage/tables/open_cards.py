"""The `open_cards` table: the posted messages whose buttons have yet to be settled."""

from collections.abc import Collection, Sequence

from handrail.storage.records.chats import MovedChat, OpenCard
from handrail.storage.transaction import Table, Tx, placeholders

_cards = Table("open_cards", OpenCard)


def add(tx: Tx, card: OpenCard) -> None:
    values = dict(card)
    insert = f"INSERT INTO open_cards ({', '.join(values)}) VALUES ({placeholders(values)})"
    tx.execute(f"{insert} ON CONFLICT DO NOTHING", *values.values())


def of_run(tx: Tx, run_id: int) -> list[OpenCard]:
    return _cards.select(tx, "WHERE run_id = ? ORDER BY at", run_id)


def in_chat(tx: Tx, card: OpenCard) -> list[OpenCard]:
    """Returns the cards about the same run as this one in its chat, oldest first."""
    clause = "WHERE run_id = ? AND subject = ? AND chat = ? ORDER BY at"
    return _cards.select(tx, clause, card.run_id, card.subject, card.chat)


def find(tx: Tx, chats: Collection[str], ref: str) -> OpenCard | None:
    return _cards.first(tx, f"WHERE chat IN ({placeholders(chats)}) AND ref = ?", *chats, ref)


def runs_among(tx: Tx, run_ids: Sequence[int]) -> set[int]:
    """Returns those of the runs that have an open card."""
    return {run_id for (run_id,) in tx.among("SELECT DISTINCT run_id FROM open_cards WHERE run_id IN ({ids})", run_ids)}


def without_a_run(tx: Tx, subject: str) -> list[OpenCard]:
    """Returns the cards about an account or a form."""
    return _cards.select(tx, "WHERE run_id IS NULL AND subject = ? ORDER BY at", subject)


def settle(tx: Tx, card: OpenCard, payload: str) -> None:
    """Removes the card's row. If the message is about other runs too, their rows get what it now says."""
    tx.execute("DELETE FROM open_cards WHERE chat = ? AND ref = ? AND subject = ?", card.chat, card.ref, card.subject)
    _cards.update(tx, "chat = ? AND ref = ?", card.chat, card.ref, payload=payload)


def remove(tx: Tx, chat: str, ref: str) -> None:
    tx.execute("DELETE FROM open_cards WHERE chat = ? AND ref = ?", chat, ref)


def remove_requests_before(tx: Tx, moment: float) -> int:
    """Removes the old cards that are about no run. The others go with their run."""
    return tx.execute("DELETE FROM open_cards WHERE run_id IS NULL AND at < ?", moment)


def move_chat(tx: Tx, move: MovedChat) -> list[OpenCard]:
    """Returns the first card about each subject if they can no longer be edited, and forgets them all."""
    if move.keeps_messages:
        there = "SELECT ref FROM open_cards WHERE chat = ?"
        _cards.update(tx, f"chat = ? AND ref NOT IN ({there})", move.was, move.chat, chat=move.chat)
        return []
    lost = _cards.select(tx, "WHERE chat = ? ORDER BY at DESC", move.was)
    tx.execute("DELETE FROM open_cards WHERE chat = ?", move.was)
    return list({card.ref: card for card in {card.subject: card for card in lost}.values()}.values())
