from typing import Any

from handrail.storage.records.chats import InboxItem
from handrail.storage.transaction import Notification, Table, Tx

_inbox = Table("inbox", InboxItem, json_columns=("payload",))


def add(tx: Tx, message_id: str, chat: str, payload: dict[str, Any] | None, now: float) -> bool:
    """With no payload it counts as handled. Does nothing, and returns False, for one that has been seen before."""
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
    """False if it has been already."""
    return _inbox.update(tx, "id = ? AND payload IS NOT NULL", item.id, payload=None)


def mark_all_handled(tx: Tx) -> None:
    _inbox.update(tx, "payload IS NOT NULL", payload=None)
