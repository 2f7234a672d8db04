"""The `directory` of people's names and time zones."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import NamedTuple

from handrail.storage.records.directory import DirectoryEntry
from handrail.storage.transaction import Table, Tx

_entries = Table("directory", DirectoryEntry)


class Revision(NamedTuple):
    """A changed entry gets a new id, so any change to the table changes one of these."""

    last_id: int = 0
    size: int = 0


def revision(tx: Tx) -> Revision:
    return Revision(*tx.rows("SELECT coalesce(max(id), 0), count(*) FROM directory")[0])


def name_of(tx: Tx, person: str) -> str:
    return entry.name if (entry := _entries.first(tx, "WHERE person = ?", person)) else ""


def written_after(tx: Tx, last_id: int) -> list[DirectoryEntry]:
    return _entries.select(tx, "WHERE id > ?", last_id)


def save(tx: Tx, entries: Iterable[DirectoryEntry]) -> None:
    for entry in entries:
        remove(tx, [entry.person])
        _entries.insert(tx, **asdict(entry) | {"has_held_a_role": int(entry.has_held_a_role)})


def remove(tx: Tx, people: Iterable[str]) -> None:
    for person in people:
        tx.execute("DELETE FROM directory WHERE person = ?", person)
