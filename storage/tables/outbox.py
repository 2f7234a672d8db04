"""The `outbox` table of messages to post, and the `dead_chats` that cannot be reached."""

from typing import Any

from handrail.storage.records.chats import DeadChat, OutboxItem, Outgoing
from handrail.storage.transaction import Notification, Table, Tx

_outbox = Table("outbox", OutboxItem)
_dead_chats = Table("dead_chats", DeadChat)


def add(tx: Tx, outgoing: Outgoing, *, attempted_at: float | None = None) -> None:
    _outbox.insert(tx, attempted_at=attempted_at, **dict(outgoing))
    tx.notify(Notification.OUTBOX, outgoing.chat)


def is_clear(tx: Tx, chat: str) -> bool:
    """Whether a message queued now would be the next to go."""
    ahead = "SELECT 1 FROM outbox WHERE chat = ? UNION ALL SELECT 1 FROM dead_chats WHERE chat = ? LIMIT 1"
    return not tx.rows(ahead, chat, chat)


def next_in(tx: Tx, chat: str) -> OutboxItem | None:
    return _outbox.first(tx, "WHERE chat = ? ORDER BY id", chat)


def update(tx: Tx, item: OutboxItem, **values: Any) -> None:
    _outbox.update(tx, "id = ?", item.id, **values)


def begin_attempt(tx: Tx, item: OutboxItem, now: float) -> bool:
    """Marks the next part as being sent. Returns False if another process has got to it since it was read."""
    untouched = "id = ? AND parts_sent = ? AND attempted_at IS NULL"
    return _outbox.update(tx, untouched, item.id, item.parts_sent, attempted_at=now)


def remove(tx: Tx, item: OutboxItem) -> None:
    tx.execute("DELETE FROM outbox WHERE id = ?", item.id)


def waiting_chats(tx: Tx) -> list[str]:
    """Returns the chats that have something to be posted and can be reached."""
    return tx.column("SELECT DISTINCT chat FROM outbox WHERE chat NOT IN (SELECT chat FROM dead_chats)")


def question_attempted_at(tx: Tx, chat: str, question_id: int) -> float | None:
    item = next_in(tx, chat)
    return item.attempted_at if item and item.question_id == question_id else None


def queued_at(tx: Tx, chat: str, question_id: int) -> float | None:
    query = "SELECT min(created_at) FROM outbox WHERE chat = ? AND question_id = ?"
    at: float | None = tx.value(query, chat, question_id)
    return at


def last_person_in(tx: Tx, chat: str) -> str | None:
    query = "SELECT person FROM outbox WHERE chat = ? AND person <> '' ORDER BY id DESC LIMIT 1"
    person: str | None = tx.value(query, chat)
    return person


def move_chat(tx: Tx, old: str, new: str) -> None:
    _outbox.update(tx, "chat = ?", old, chat=new, thread="", reply_to="")
    tx.notify(Notification.OUTBOX, new)


def mark_dead(tx: Tx, chat: str, cause: str, now: float) -> None:
    tx.execute("INSERT INTO dead_chats (chat, cause, since) VALUES (?, ?, ?) ON CONFLICT DO NOTHING", chat, cause, now)


def revive(tx: Tx, chat: str) -> None:
    if tx.execute("DELETE FROM dead_chats WHERE chat = ?", chat):
        tx.notify(Notification.OUTBOX, chat)


def dead_chat(tx: Tx, chat: str) -> DeadChat | None:
    return _dead_chats.first(tx, "WHERE chat = ?", chat)


def count_dead_chats(tx: Tx) -> int:
    return int(tx.value("SELECT count(*) FROM dead_chats"))


def dead_chats(tx: Tx) -> list[DeadChat]:
    return _dead_chats.select(tx, "ORDER BY chat")
