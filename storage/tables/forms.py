"""The `forms` table: forms that have been opened and not yet submitted."""

from handrail.storage.records.chats import MovedChat
from handrail.storage.records.forms import FormRecord
from handrail.storage.transaction import Table, Tx, placeholders

MOST_OPEN = 10
"""A person's older forms in a chat take no typed reply, though their buttons still work."""

_forms = Table("forms", FormRecord, json_columns=("given",))


def save(tx: Tx, form: FormRecord) -> None:
    last = tx.value("SELECT max(number) FROM forms WHERE chat = ? AND person = ?", form.chat, form.person)
    remove(tx, form.id)
    columns = dict(form) | {"number": (last or 0) + 1}
    tx.execute(f"INSERT INTO forms ({', '.join(columns)}) VALUES ({placeholders(columns)})", *columns.values())


def find(tx: Tx, form_id: str) -> FormRecord | None:
    return _forms.first(tx, "WHERE id = ?", form_id)


def of_person(tx: Tx, chat: str, person: str) -> list[FormRecord]:
    """Returns their latest forms in the chat, with the one that they last worked on first."""
    return _forms.select(tx, "WHERE chat = ? AND person = ? ORDER BY number DESC LIMIT ?", chat, person, MOST_OPEN)


def remove(tx: Tx, form_id: str) -> None:
    tx.execute("DELETE FROM forms WHERE id = ?", form_id)


def ids_before(tx: Tx, moment: float) -> list[str]:
    return tx.column("SELECT id FROM forms WHERE at < ?", moment)


def remove_before(tx: Tx, moment: float) -> None:
    tx.execute("DELETE FROM forms WHERE at < ?", moment)


def move_chat(tx: Tx, move: MovedChat) -> None:
    _forms.update(tx, "chat = ?", move.was, chat=move.chat, **move.cleared("thread"))
