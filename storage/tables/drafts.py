"""The `drafts` table: at most one unfinished review decision for each person in a chat."""

from handrail.storage.records.chats import Draft
from handrail.storage.transaction import Table, Tx

_drafts = Table("drafts", Draft)


def save(tx: Tx, draft: Draft) -> None:
    remove(tx, draft.chat, draft.person)
    tx.execute("INSERT INTO drafts (chat, person, review, verb, at) VALUES (?, ?, ?, ?, ?)", *dict(draft).values())


def find(tx: Tx, chat: str, person: str) -> Draft | None:
    return _drafts.first(tx, "WHERE chat = ? AND person = ?", chat, person)


def remove(tx: Tx, chat: str, person: str) -> None:
    tx.execute("DELETE FROM drafts WHERE chat = ? AND person = ?", chat, person)
