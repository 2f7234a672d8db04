"""The `inbox` table: messages from chats, stored before they are handled, and remembered to spot repeats."""

import json
from collections.abc import Collection
from typing import Any

from handrail.storage.records.chats import InboxItem, MovedChat
from handrail.storage.transaction import Notification, Table, Tx, placeholders

_inbox = Table("inbox", InboxItem, json_columns=("payload", "trace"))


def add(
    tx: Tx,
    message_id: str,
    chat: str,
    payload: dict[str, Any] | None,
    now: float,
    *,
    sender: str = "",
    trace: dict[str, Any] | None = None,
) -> bool:
    """Stores a message, or returns False if it has been seen before. With no payload it counts as handled."""
    sql = "INSERT INTO inbox (message_id, chat, payload, received_at, sender, trace) VALUES (?, ?, ?, ?, ?, ?)"
    is_new = tx.execute(f"{sql} ON CONFLICT DO NOTHING", message_id, chat, payload, now, sender, trace) > 0
    if is_new and payload:
        tx.notify(Notification.INBOX, chat)
    return is_new


def has(tx: Tx, message_id: str) -> bool:
    return bool(tx.rows("SELECT 1 FROM inbox WHERE message_id = ?", message_id))


def next_in(tx: Tx, chat: str, except_from: Collection[str] = ()) -> InboxItem | None:
    others = f"AND sender NOT IN ({placeholders(except_from)}) " if except_from else ""
    return _inbox.first(tx, f"WHERE chat = ? AND payload IS NOT NULL {others}ORDER BY id", chat, *except_from)


def waiting_from(tx: Tx, chat: str, sender: str, limit: int) -> list[InboxItem]:
    clause = "WHERE chat = ? AND payload IS NOT NULL AND sender = ? ORDER BY id LIMIT ?"
    return _inbox.select(tx, clause, chat, sender, limit)


def trace_of(tx: Tx, message_id: str) -> dict[str, Any] | None:
    stored = tx.column("SELECT trace FROM inbox WHERE message_id = ? AND trace IS NOT NULL", message_id)
    return dict(json.loads(stored[0])) if stored else None


def latest_traces(tx: Tx, chat: str, sender: str, limit: int, *, before: int | None) -> list[dict[str, Any]]:
    """Returns those of a person's latest messages, or of the latest that were stored before an item."""
    bound, bounds = ("", []) if before is None else ("AND id < ? ", [before])
    sql = f"SELECT trace FROM inbox WHERE chat = ? AND sender = ? AND trace IS NOT NULL {bound}ORDER BY id DESC LIMIT ?"
    return [json.loads(trace) for trace in tx.column(sql, chat, sender, *bounds, limit)]


def waiting_chats(tx: Tx) -> list[str]:
    return tx.column("SELECT DISTINCT chat FROM inbox WHERE payload IS NOT NULL")


def mark_handled(tx: Tx, item: InboxItem, trace: dict[str, Any] | None) -> bool:
    """Returns False if the message had been handled already."""
    return _inbox.update(tx, "id = ? AND payload IS NOT NULL", item.id, payload=None, trace=trace)


def mark_all_handled(tx: Tx) -> None:
    _inbox.update(tx, "payload IS NOT NULL", payload=None)


def move_chat(tx: Tx, move: MovedChat) -> None:
    """What is waiting keeps its turn, ahead of anything that is sent under the new id."""
    if _inbox.update(tx, "chat = ? AND payload IS NOT NULL", move.was, chat=move.chat):
        tx.notify(Notification.INBOX, move.chat)
