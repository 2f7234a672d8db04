"""The `forms` table: forms that have been opened and not yet submitted."""

from handrail.storage.records.forms import FormRecord
from handrail.storage.transaction import Table, Tx, placeholders

_forms = Table("forms", FormRecord, json_columns=("given",))


def save(tx: Tx, form: FormRecord) -> None:
    remove(tx, form.id)
    _forms.update(tx, "chat = ? AND person = ? AND is_latest = 1", form.chat, form.person, is_latest=False)
    columns = dict(form) | {"is_latest": True}
    tx.execute(f"INSERT INTO forms ({', '.join(columns)}) VALUES ({placeholders(columns)})", *columns.values())


def find(tx: Tx, form_id: str) -> FormRecord | None:
    return _forms.first(tx, "WHERE id = ?", form_id)


def latest(tx: Tx, chat: str, person: str) -> FormRecord | None:
    """Only this one takes typed replies. The buttons of the person's other forms still work."""
    return _forms.first(tx, "WHERE chat = ? AND person = ? AND is_latest = 1", chat, person)


def remove(tx: Tx, form_id: str) -> None:
    tx.execute("DELETE FROM forms WHERE id = ?", form_id)


def ids_before(tx: Tx, moment: float) -> list[str]:
    return tx.column("SELECT id FROM forms WHERE at < ?", moment)


def remove_before(tx: Tx, moment: float) -> None:
    tx.execute("DELETE FROM forms WHERE at < ?", moment)
