"""The `links` table: the run and the question that each posted message is about."""

from handrail.storage.records.chats import FORMER, MessageLink, MovedChat, OutboxItem
from handrail.storage.transaction import Table, Tx

_links = Table("links", MessageLink)


def add(tx: Tx, link: MessageLink) -> None:
    sql = "INSERT INTO links (chat, thread, ref, run_id, question_id, at, after_event) VALUES (?, ?, ?, ?, ?, ?, ?)"
    tx.execute(f"{sql} ON CONFLICT DO NOTHING", *dict(link).values())


def latest(tx: Tx, chat: str, thread: str) -> MessageLink | None:
    """A run's first posts may be linked before the message that started it and its thread are, so time decides."""
    last = _links.select(tx, "WHERE chat = ? AND thread = ? ORDER BY id DESC LIMIT 3", chat, thread)
    return max(last, key=lambda link: link.at, default=None)


def of_message(tx: Tx, chat: str, ref: str, limit: int) -> list[MessageLink]:
    return _links.select(tx, "WHERE chat = ? AND ref = ? ORDER BY run_id DESC LIMIT ?", chat, ref, limit)


def of_question(tx: Tx, chat: str, question_id: int) -> list[MessageLink]:
    return _links.select(tx, "WHERE question_id = ? AND chat = ? ORDER BY id", question_id, chat)


def last_post_at(tx: Tx, chat: str) -> float:
    """Returns when the chat last had a message about a run, or 0."""
    return float(tx.value("SELECT max(at) FROM links WHERE chat = ?", chat) or 0)


def live_runs_that_asked(tx: Tx, chat: str, limit: int) -> list[int]:
    """Returns the live runs among those that asked the latest questions in this chat."""
    # A message that was passed on is linked to its event too, and a long conversation must not crowd out other runs.
    asks = "question_id IS NOT NULL AND (SELECT kind FROM events WHERE id = question_id) NOT IN ('passed_on', 'told')"
    latest = f"SELECT run_id FROM links WHERE chat = ? AND {asks} ORDER BY question_id DESC LIMIT ?"
    return tx.column(f"SELECT id FROM runs WHERE id IN ({latest}) AND live <> 0", chat, limit)


def chats_with(tx: Tx, question_id: int) -> list[str]:
    """Returns the chats that have a copy of this question's card, or have one waiting in the outbox."""
    where = "WHERE question_id = ?"
    return tx.column(f"SELECT chat FROM links {where} UNION SELECT chat FROM outbox {where}", question_id, question_id)


def has_the_same_news(tx: Tx, chat: str, item: OutboxItem) -> bool:
    """Whether the chat has been told of the item's event and question, or has such a post waiting."""
    same = "chat = ? AND run_id = ? AND after_event = ? AND coalesce(question_id, 0) = ?"
    values = (chat, item.run_id, item.after_event, item.question_id or 0)
    posted, waiting = f"links WHERE {same} AND at >= ?", f"outbox WHERE {same} AND kind IS NOT NULL"
    query = f"SELECT 1 FROM {posted} UNION ALL SELECT 1 FROM {waiting} LIMIT 1"
    return bool(tx.rows(query, *values, item.created_at, *values))


def first_shown_at(tx: Tx, question_id: int) -> float | None:
    at: float | None = tx.value("SELECT min(at) FROM links WHERE question_id = ?", question_id)
    return at


def is_shown_besides(tx: Tx, question_id: int, chat: str) -> bool:
    return bool(tx.rows("SELECT 1 FROM links WHERE question_id = ? AND chat <> ? LIMIT 1", question_id, chat))


def asked_by_unfinished_runs(tx: Tx, chat: str) -> list[int]:
    """Returns the events of which the chat has a copy, for the runs that are neither completed nor closed."""
    unfinished = "(SELECT state FROM runs WHERE id = run_id) NOT IN ('completed', 'closed')"
    asked = f"FROM links WHERE chat = ? AND question_id IS NOT NULL AND {unfinished}"
    return tx.column(f"SELECT DISTINCT question_id {asked} ORDER BY question_id", chat)


def move_chat(tx: Tx, move: MovedChat) -> None:
    """The links stay even if their messages do not, since they say which runs have asked something in the chat."""
    if not move.keeps_messages:
        tx.execute("UPDATE links SET ref = ? || ref, thread = '' WHERE chat = ?", FORMER, move.was)
    there = "SELECT ref, run_id FROM links WHERE chat = ?"
    tx.execute(f"DELETE FROM links WHERE chat = ? AND (ref, run_id) IN ({there})", move.was, move.chat)
    _links.update(tx, "chat = ?", move.was, chat=move.chat)
