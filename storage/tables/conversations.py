"""The `conversations` table: the language and recent topics of each chat and thread."""

from handrail.storage.records.chats import Conversation, MovedChat
from handrail.storage.transaction import Table, Tx

_conversations = Table("conversations", Conversation, json_columns=("topics", "last_inquiry"))


def find(tx: Tx, chat: str, thread: str) -> Conversation | None:
    return _conversations.first(tx, "WHERE chat = ? AND thread = ?", chat, thread)


def person_in(tx: Tx, chat: str) -> str:
    """Returns whose private chat it is, if that is known."""
    return tx.value("SELECT person FROM conversations WHERE chat = ? AND person <> '' LIMIT 1", chat) or ""


def save(tx: Tx, conversation: Conversation) -> None:
    tx.execute(
        "INSERT INTO conversations (chat, thread, language, person, topics, last_inquiry) VALUES (?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (chat, thread) DO UPDATE SET language = excluded.language, person = excluded.person, "
        "topics = excluded.topics, last_inquiry = excluded.last_inquiry",
        conversation.chat,
        conversation.thread,
        conversation.language,
        conversation.person,
        conversation.topics,
        conversation.last_inquiry,
    )


def save_gist(tx: Tx, chat: str, gist: str, until: float) -> None:
    """Stores the summary of a whole chat. If its row is new, the language is left empty, as it is not yet known."""
    tx.execute(
        "INSERT INTO conversations (chat, thread, language, topics, gist, gist_until) VALUES (?, '', '', '[]', ?, ?) "
        "ON CONFLICT (chat, thread) DO UPDATE SET gist = excluded.gist, gist_until = excluded.gist_until",
        chat,
        gist,
        until,
    )


def move_chat(tx: Tx, move: MovedChat) -> None:
    """If people have written under the new id already, the longer conversation under the old one takes its place."""
    earlier = "SELECT thread FROM conversations WHERE chat = ?"
    if not move.keeps_messages:
        tx.execute("DELETE FROM conversations WHERE chat = ? AND thread <> ''", move.was)
    tx.execute(f"DELETE FROM conversations WHERE chat = ? AND thread IN ({earlier})", move.chat, move.was)
    _conversations.update(tx, "chat = ?", move.was, chat=move.chat)
