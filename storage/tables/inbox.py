"""The `inbox` table: messages from chats, stored before they are handled, and remembered to spot repeats."""

from typing import Any

from handrail.storage.records.chats import InboxItem
from handrail.storage.transaction import Notification, Table, Tx

_inbox = Table("inbox", InboxItem, json_columns=("payload",))


def add(tx: Tx, message_id: str, chat: str, payload: dict[str, Any] | None, now: float) -> bool:
    """Stores a message, or returns False if it has been seen before. With no payload it counts as handled."""
    sql = "INSERT INTO inbox (message_id, chat, payload, received_at) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
    is_new = tx.execute(sql, message_id, chat, payload, now) > 0
    if is_new and payload:
        tx.notify(Notification.INBOX, chat)
    return is_new


def has(tx: Tx, message_id: str) -> bool:
    return bool(tx.rows("SELECT 1 FROM inbox WHERE message_id = ?", message_id))


def next_in(tx: Tx, chat: str) -> InboxItem | None:
    return _inbox.first(tx, "WHERE chat = ? AND payload IS NOT NULL ORDER BY id", chat)


def waiting_chats(tx: Tx) -> list[str]:
    return tx.column("SELECT DISTINCT chat FROM inbox WHERE payload IS NOT NULL")


def mark_handled(tx: Tx, item: InboxItem) -> bool:
    """Returns False if the message had been handled already."""
    return _inbox.update(tx, "id = ? AND payload IS NOT NULL", item.id, payload=None)


def mark_all_handled(tx: Tx) -> None:
    _inbox.update(tx, "payload IS NOT NULL", payload=None)
