"""People's names and time zones. Any thread may ask, so it answers from memory. Only the event loop changes it."""

from typing import NamedTuple

from handrail.adapters.messages import Place
from handrail.bot.access.display_names import key_of
from handrail.storage.records.directory import DirectoryEntry
from handrail.storage.store import Store
from handrail.storage.tables import directory
from handrail.storage.tables.directory import Revision
from handrail.storage.transaction import Tx


class _News(NamedTuple):
    revision: Revision
    entries: list[DirectoryEntry]
    is_whole: bool


class Directory:
    def __init__(self) -> None:
        self._entries: dict[str, DirectoryEntry] = {}
        self._by_key: dict[str, frozenset[str]] = {}
        self._revision = Revision()
        self._stored: set[str] = set()
        self._unsaved: dict[str, DirectoryEntry | None] = {}
        """What has changed here and is not yet stored. None stands for a removal."""

    def entry(self, person: str) -> DirectoryEntry | None:
        return self._entries.get(person)

    def entries(self) -> list[DirectoryEntry]:
        return list(self._entries.values())

    def name_of(self, person: str) -> str:
        return entry.name if (entry := self.entry(person)) else ""

    def zone_of(self, person: str) -> str:
        return entry.zone if (entry := self.entry(person)) else ""

    def known_as(self, name: str) -> frozenset[str]:
        """Return the people who have this for their name, or for their id on their platform."""
        return self._by_key.get(key_of(name), frozenset())

    def put(self, entry: DirectoryEntry) -> None:
        """It shows at once, and is stored by the next `save`."""
        self._unsaved[entry.person] = entry
        self._set(entry.person, entry)

    def forget(self, person: str) -> None:
        self._unsaved[person] = None
        self._set(person, None)

    async def save(self, store: Store) -> None:
        if not (changes := dict(self._unsaved)):
            return

        def write(tx: Tx) -> None:
            directory.remove(tx, [person for person, entry in changes.items() if entry is None])
            directory.save(tx, filter(None, changes.values()))

        await store.write(write)
        self._stored -= {person for person, entry in changes.items() if entry is None}  # or all would be read again
        self._unsaved = {
            person: entry
            for person, entry in self._unsaved.items()
            if person not in changes or changes[person] is not entry
        }

    async def load(self, store: Store) -> None:
        """Take in what any process has stored since the last time."""
        unsaved = set(self._unsaved)  # They may be saved while the read is under way, which then has their old rows.
        if not (news := await store.read(self._news)):
            return
        entries = {entry.person: entry for entry in news.entries}
        gone = self._stored - entries.keys() if news.is_whole else set()
        self._stored, self._revision = (self._stored - gone) | entries.keys(), news.revision
        for person in (entries.keys() | gone) - unsaved - self._unsaved.keys():
            self._set(person, entries.get(person))

    def _news(self, tx: Tx) -> _News | None:
        if (revision := directory.revision(tx)) == self._revision:
            return None
        entries = directory.written_after(tx, self._revision.last_id)
        if len(self._stored.union(entry.person for entry in entries)) == revision.size:
            return _News(revision, entries, is_whole=False)
        return _News(revision, directory.written_after(tx, 0), is_whole=True)

    def _set(self, person: str, entry: DirectoryEntry | None) -> None:
        if (old := self.entry(person)) == entry:
            return
        if entry:
            self._entries[person] = entry
        else:
            del self._entries[person]
        keys = _keys_of(entry)
        for key in keys:
            self._by_key[key] = self._by_key.get(key, frozenset()) | {person}
        for key in _keys_of(old) - keys:
            self._by_key[key] -= {person}
            if not self._by_key[key]:
                del self._by_key[key]


def _keys_of(entry: DirectoryEntry | None) -> set[str]:
    return {key_of(entry.name), key_of(Place(entry.person).native_id)} - {""} if entry else set()
