"""The `followers` table: who has asked, and in which chat, to be told how a run turns out."""

from handrail.storage.records.followers import Follower
from handrail.storage.transaction import Table, Tx, placeholders

_followers = Table("followers", Follower)


def add(tx: Tx, follower: Follower) -> None:
    """Asking again in the same chat moves the outcome to the new thread."""
    values = dict(follower) | {"private": int(follower.private)}
    insert = f"INSERT INTO followers ({', '.join(values)}) VALUES ({placeholders(values)})"
    moved = "thread = excluded.thread, ref = excluded.ref, language = excluded.language"
    tx.execute(f"{insert} ON CONFLICT (run_id, chat, person) DO UPDATE SET {moved}", *values.values())


def remove(tx: Tx, run_id: int, chat: str, person: str) -> bool:
    return tx.execute("DELETE FROM followers WHERE run_id = ? AND chat = ? AND person = ?", run_id, chat, person) > 0


def any_of(tx: Tx, run_id: int) -> bool:
    return bool(tx.rows("SELECT 1 FROM followers WHERE run_id = ? LIMIT 1", run_id))


def yet_to_hear(tx: Tx, run_id: int, event_id: int) -> list[Follower]:
    """Returns those who began to follow the run before this event."""
    return _followers.select(tx, "WHERE run_id = ? AND after_event < ? ORDER BY chat, person", run_id, event_id)


def runs_followed(tx: Tx, chat: str, person: str, limit: int) -> list[int]:
    """Returns the latest runs that a person has followed in a chat, whether or not they have ended."""
    query = "SELECT run_id FROM followers WHERE chat = ? AND person = ? ORDER BY run_id DESC LIMIT ?"
    return tx.column(query, chat, person, limit)


def move_chat(tx: Tx, old: str, new: str) -> None:
    there = "SELECT run_id, person FROM followers WHERE chat = ?"
    tx.execute(f"DELETE FROM followers WHERE chat = ? AND (run_id, person) IN ({there})", old, new)
    _followers.update(tx, "chat = ?", old, chat=new, thread="", ref="")
