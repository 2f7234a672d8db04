"""The `moved_chats` table: the present id of each chat that has had another.

Settings, scripts and stored events go on naming the old id. So each new run, card and post is looked up here.
"""

from handrail.storage.records.chats import MovedChat
from handrail.storage.records.runs import Origin
from handrail.storage.transaction import Table, Tx

_moved = Table("moved_chats", MovedChat)


def add(tx: Tx, move: MovedChat) -> None:
    """A chat's earlier ids lead straight to its latest, so that one look-up is enough."""
    kept = int(move.keeps_messages)
    tx.execute(
        "UPDATE moved_chats SET chat = ?, keeps_messages = keeps_messages * ? WHERE chat = ?", move.chat, kept, move.was
    )
    tx.execute("INSERT INTO moved_chats (was, chat, keeps_messages) VALUES (?, ?, ?)", move.was, move.chat, kept)


def find(tx: Tx, was: str) -> MovedChat | None:
    return _moved.first(tx, "WHERE was = ?", was)


def every(tx: Tx) -> dict[str, MovedChat]:
    return {move.was: move for move in _moved.select(tx, "")}


def present_id(tx: Tx, chat: str) -> str:
    return move.chat if (move := find(tx, chat)) else chat


def present_origin(tx: Tx, origin: Origin | None) -> Origin | None:
    move = find(tx, origin.chat) if origin and not origin.private else None
    return move.origin(origin) if move else origin
