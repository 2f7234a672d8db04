"""The `followers` table: who has asked, and in which chat, to be told how a run turns out."""

from collections.abc import Sequence

from handrail.storage.records.chats import MovedChat
from handrail.storage.records.followers import Follower
from handrail.storage.transaction import Table, Tx, placeholders

_followers = Table("followers", Follower)


def add(tx: Tx, follower: Follower) -> None:
    """Asking again in the same chat moves the outcome to the new thread."""
    values = dict(follower) | {"private": int(follower.private), "as_member": int(follower.as_member)}
    insert = f"INSERT INTO followers ({', '.join(values)}) VALUES ({placeholders(values)})"
    moved = "thread = excluded.thread, ref = excluded.ref, language = excluded.language, as_member = excluded.as_member"
    tx.execute(f"{insert} ON CONFLICT (run_id, chat, person) DO UPDATE SET {moved}", *values.values())


def remove(tx: Tx, run_id: int, chat: str, person: str) -> bool:
    return tx.execute("DELETE FROM followers WHERE run_id = ? AND chat = ? AND person = ?", run_id, chat, person) > 0


def followed_among(tx: Tx, run_ids: Sequence[int]) -> set[int]:
    return {run_id for (run_id,) in tx.among("SELECT DISTINCT run_id FROM followers WHERE run_id IN ({ids})", run_ids)}


def note_outcome(tx: Tx, run_id: int, event_id: int, now: float) -> None:
    """Makes an outcome due for those who follow as members of a chat."""
    _followers.update(tx, "run_id = ? AND as_member = 1", run_id, due_event=event_id, due_at=now)


def due(tx: Tx, platform: str, now: float, limit: int) -> list[Follower]:
    return _followers.select(
        tx, "WHERE due_at <= ? AND chat LIKE ? ORDER BY due_at LIMIT ?", now, f"{platform}:%", limit
    )


def put_off(tx: Tx, follower: Follower, until: float) -> None:
    _update_if_due(tx, follower, due_at=until)


def take_due(tx: Tx, follower: Follower) -> bool:
    """Returns False if another process has taken the outcome, or a later one has replaced it."""
    return _update_if_due(tx, follower, due_event=None, due_at=None)


def _update_if_due(tx: Tx, follower: Follower, **values: float | None) -> bool:
    key = (follower.run_id, follower.chat, follower.person, follower.due_event)
    return _followers.update(tx, "run_id = ? AND chat = ? AND person = ? AND due_event = ?", *key, **values)


def yet_to_hear(tx: Tx, run_id: int, event_id: int) -> list[Follower]:
    """Returns those who began to follow the run before this event, and need no platform to confirm that they may."""
    clause = "WHERE run_id = ? AND after_event < ? AND as_member = 0 ORDER BY chat, person"
    return _followers.select(tx, clause, run_id, event_id)


def runs_followed(tx: Tx, chat: str, person: str, limit: int) -> list[int]:
    """Returns the latest runs that a person has followed in a chat, whether or not they have ended."""
    query = "SELECT run_id FROM followers WHERE chat = ? AND person = ? ORDER BY run_id DESC LIMIT ?"
    return tx.column(query, chat, person, limit)


def move_chat(tx: Tx, move: MovedChat) -> None:
    there = "SELECT run_id, person FROM followers WHERE chat = ?"
    tx.execute(f"DELETE FROM followers WHERE chat = ? AND (run_id, person) IN ({there})", move.was, move.chat)
    _followers.update(tx, "chat = ?", move.was, chat=move.chat, **move.cleared("thread", "ref"))
