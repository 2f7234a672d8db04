from typing import Any

from handrail.storage.chat_records import InboxItem
from handrail.storage.transaction import Signal, Table, Tx

_inbox = Table("inbox", InboxItem, json_columns=("payload",))


def add(tx: Tx, message_id: str, chat: str, payload: dict[str, Any], now: float) -> None:
    """Does nothing for a message that has been seen before."""
    sql = "INSERT INTO inbox (message_id, chat, payload, received_at) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    if tx.execute(sql, message_id, chat, payload, now):
        tx.signal(Signal.INBOX, chat)


def next_in(tx: Tx, chat: str) -> InboxItem | None:
    return _inbox.first(tx, "WHERE chat = ? AND payload IS NOT NULL ORDER BY id", chat)


def waiting_chats(tx: Tx) -> list[str]:
    return tx.column("SELECT DISTINCT chat FROM inbox WHERE payload IS NOT NULL")


def mark_handled(tx: Tx, item: InboxItem) -> None:
    _inbox.update(tx, "id = ?", item.id, payload=None)
