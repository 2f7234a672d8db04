"""The `failed_posts` table: what each chat has refused. It has one row for each chat and obstacle."""

from handrail.storage.records.chats import FailedPosts, MovedChat
from handrail.storage.transaction import Table, Tx, placeholders

_failed = Table("failed_posts", FailedPosts)
_ONE = "chat = ? AND obstacle = ?"


def add(tx: Tx, failed: FailedPosts) -> float | None:
    """Returns when the operators were last told of this obstacle in this chat."""
    values = dict(failed)
    insert = f"INSERT INTO failed_posts ({', '.join(values)}) VALUES ({placeholders(values)})"
    latest = "code = excluded.code, run_id = excluded.run_id, last_at = excluded.last_at"
    merge = f"ON CONFLICT (chat, obstacle) DO UPDATE SET count = failed_posts.count + excluded.count, {latest}"
    told_at: float | None = tx.value(f"{insert} {merge} RETURNING told_at", *values.values())
    return told_at


def mark_told(tx: Tx, failed: FailedPosts) -> None:
    _failed.update(tx, _ONE, failed.chat, failed.obstacle, told_at=failed.last_at)


def count_told_since(tx: Tx, moment: float) -> int:
    return int(tx.value("SELECT count(*) FROM failed_posts WHERE told_at > ?", moment))


def latest(tx: Tx, since: float, limit: int) -> list[FailedPosts]:
    return _failed.select(tx, "WHERE last_at > ? ORDER BY last_at DESC LIMIT ?", since, limit)


def count_chats_since(tx: Tx, moment: float) -> int:
    return int(tx.value("SELECT count(DISTINCT chat) FROM failed_posts WHERE last_at > ?", moment))


def remove_before(tx: Tx, moment: float) -> int:
    return tx.execute("DELETE FROM failed_posts WHERE last_at < ?", moment)


def move_chat(tx: Tx, move: MovedChat) -> None:
    """What the chat refused under its old id says nothing of what it takes now."""
    tx.execute("DELETE FROM failed_posts WHERE chat = ?", move.was)
