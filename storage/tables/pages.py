"""Pages of records for people to look through, newest first. A page ends where the next one's `before` begins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

from handrail.storage.records.events import Event, EventKind
from handrail.storage.records.evidence import Artifact, EvidenceRecord
from handrail.storage.records.reviews import Review
from handrail.storage.tables import events, reviews
from handrail.storage.transaction import Record, Result, Table, Tx, placeholders

NEWEST = 2**62

_IN_CONVERSATION = """(kind = 'said' OR kind = 'asked' OR kind = 'answered' OR kind = 'answer_invalid' OR kind = 'told'
    OR kind = 'takeover_asked' OR kind = 'passed_on' OR kind = 'noted' OR kind = 'handed_back'
    OR kind = 'delivered' OR kind = 'undelivered')"""
"""The condition of the index `events_in_conversation`, which a query must repeat in order to use it."""

_events = Table("events", Event, json_columns=("detail",))
_evidence = Table("evidence", EvidenceRecord, json_columns=("value",))
_artifacts = Table("artifacts", Artifact)


@dataclass(frozen=True)
class Page(Generic[Record]):
    entries: dict[int, Record]
    """The records, keyed by the number that orders them."""
    older: int | None
    """The next page's `before`, if there is one."""

    @classmethod
    def of(cls, found: Sequence[tuple[int, Record]], size: int) -> "Page[Record]":
        """Makes a page. Pass up to `size + 1` records, since the extra one shows that there is another page."""
        return cls(dict(found[:size]), found[size - 1][0] if len(found) > size else None)

    def map(self, convert: Callable[[Record], Result]) -> "Page[Result]":
        return Page({number: convert(entry) for number, entry in self.entries.items()}, self.older)


def timeline(tx: Tx, run_id: int, before: int, size: int) -> Page[Event]:
    return Page.of([(event.id, event) for event in reversed(events.latest(tx, run_id, size + 1, before))], size)


def conversation(tx: Tx, run_id: int, kinds: Sequence[EventKind], before: int, size: int) -> Page[Event]:
    """Pages through the events of these kinds, each of which must be in `events_in_conversation`."""
    clause = f"WHERE run_id = ? AND id < ? AND {_IN_CONVERSATION} AND kind IN ({placeholders(kinds)})"
    found = _events.select(tx, f"{clause} ORDER BY id DESC LIMIT ?", run_id, before, *kinds, size + 1)
    return Page.of([(event.id, event) for event in found], size)


def delivery_outcomes(tx: Tx, run_id: int, after: int, limit: int) -> dict[int, Event]:
    """Returns the latest `delivered` or `undelivered` event of each message, by the id of the message's own event."""
    clause = f"WHERE run_id = ? AND id > ? AND {_IN_CONVERSATION} AND kind IN ('delivered', 'undelivered')"
    found = _events.select(tx, f"{clause} ORDER BY id LIMIT ?", run_id, after, limit)
    return {event.detail["message"]: event for event in found}


def evidence(tx: Tx, run_id: int, before: int, size: int) -> Page[EvidenceRecord]:
    return _page(tx, _evidence, "evidence", "run_id = ? AND superseded = 0", run_id, before, size)


def artifacts(tx: Tx, run_id: int, before: int, size: int) -> Page[Artifact]:
    return _page(tx, _artifacts, "artifacts", "run_id = ?", run_id, before, size)


def review_versions(tx: Tx, run_id: int, before: int, size: int, *, still_open: bool) -> Page[Review]:
    state = "state = 'open'" if still_open else "state <> 'open'"
    query = f"SELECT question_id, id FROM reviews WHERE run_id = ? AND {state} AND question_id < ?"
    found = tx.rows(f"{query} ORDER BY question_id DESC LIMIT ?", run_id, before, size + 1)
    return Page.of([(number, reviews.get(tx, version)) for number, version in found], size)


def has_saved(tx: Tx, run_id: int, name: str, sha256: str) -> bool:
    return bool(tx.value("SELECT 1 FROM artifacts WHERE run_id = ? AND name = ? AND sha256 = ?", run_id, name, sha256))


def values_given(tx: Tx, run_id: int, containing: str) -> list[str]:
    """Returns the JSON of those of the run's input, answers and result that contain this text."""
    sources = ("input", "run_data", "1 = 1"), ("outcome", "calls", "kind = 'ask'"), ("result", "run_data", "1 = 1")
    return _containing(tx, run_id, containing, *sources)


def values_posted(tx: Tx, run_id: int, containing: str) -> list[str]:
    """Returns the JSON of those of the run's reviews, messages and reports that contain this text."""
    posted = "kind IN ('said', 'told', 'passed_on', 'stopped', 'held')"
    return _containing(tx, run_id, containing, ("content", "reviews", "1 = 1"), ("detail", "events", posted))


def _containing(tx: Tx, run_id: int, text: str, *sources: tuple[str, str, str]) -> list[str]:
    return [
        value
        for column, table, where in sources
        for value in tx.column(
            f"SELECT {column} FROM {table} WHERE run_id = ? AND {where} AND {column} LIKE ?", run_id, f"%{text}%"
        )
    ]


def _page(tx: Tx, table: Table[Record], name: str, where: str, run_id: int, before: int, size: int) -> Page[Record]:
    """Pages through records that have no id field, by selecting their ids separately."""
    clause, values = f"WHERE {where} AND id < ? ORDER BY id DESC LIMIT ?", (run_id, before, size + 1)
    ids = tx.column(f"SELECT id FROM {name} {clause}", *values)
    return Page.of(list(zip(ids, table.select(tx, clause, *values), strict=True)), size)
