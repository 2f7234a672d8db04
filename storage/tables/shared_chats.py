"""The `shared_chats` in which runs have begun, and the `chat_visitors` who have been seen in them.

They only say which chats are worth asking a platform about. Neither is proof that anyone is in a chat now.
"""

from collections.abc import Collection

from handrail.storage.records.chats import MovedChat
from handrail.storage.transaction import Tx


def note_run(tx: Tx, chat: str, now: float) -> None:
    insert = "INSERT INTO shared_chats (chat, platform, at) VALUES (?, ?, ?)"
    tx.execute(f"{insert} ON CONFLICT (chat) DO UPDATE SET at = excluded.at", chat, chat.partition(":")[0], now)


def note_visit(tx: Tx, person: str, chat: str, now: float) -> None:
    insert = "INSERT INTO chat_visitors (person, chat, at) VALUES (?, ?, ?)"
    tx.execute(f"{insert} ON CONFLICT (person, chat) DO UPDATE SET at = excluded.at", person, chat, now)


def note_confirmed(tx: Tx, person: str, chats: Collection[str], now: float) -> None:
    """Keeps these chats among the person's own, so that busier ones cannot crowd them out."""
    rows = [(person, chat, now) for chat in chats]
    tx.execute_rows("INSERT INTO chat_visitors (person, chat, at) VALUES {rows} ON CONFLICT DO NOTHING", rows)


def visited_by(tx: Tx, person: str, limit: int) -> list[str]:
    """Returns the chats with runs in which the person was last seen."""
    has_runs = "EXISTS (SELECT 1 FROM shared_chats WHERE shared_chats.chat = chat_visitors.chat)"
    query = f"SELECT chat FROM chat_visitors WHERE person = ? AND {has_runs} ORDER BY at DESC LIMIT ?"
    return tx.column(query, person, limit)


def latest(tx: Tx, platform: str, limit: int) -> list[str]:
    return tx.column("SELECT chat FROM shared_chats WHERE platform = ? ORDER BY at DESC LIMIT ?", platform, limit)


def recent_runs(tx: Tx, chats: Collection[str], limit: int) -> list[int]:
    """Returns up to `limit` live runs and as many ended ones, from all these chats together, by their last change."""
    query = "SELECT state_since, id FROM runs WHERE chat = ? AND live = ? ORDER BY state_since DESC, id DESC LIMIT ?"
    found = ([tuple(row) for chat in chats for row in tx.rows(query, chat, live, limit)] for live in (1, 0))
    return [run_id for rows in found for _, run_id in sorted(rows, reverse=True)[:limit]]


def move_chat(tx: Tx, move: MovedChat) -> None:
    if (at := tx.value("DELETE FROM shared_chats WHERE chat = ? RETURNING at", move.was)) is not None:
        note_run(tx, move.chat, at)
    for person, at in tx.rows("DELETE FROM chat_visitors WHERE chat = ? RETURNING person, at", move.was):
        note_visit(tx, person, move.chat, at)
