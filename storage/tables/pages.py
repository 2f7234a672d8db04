"""Pages of records for people to look through, newest first. A page ends where the next one's `before` begins."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic

from handrail.storage.records.events import Event
from handrail.storage.records.evidence import Artifact, EvidenceRecord
from handrail.storage.records.reviews import Review
from handrail.storage.records.runs import State
from handrail.storage.tables import events, reviews
from handrail.storage.tables.runs import CLOSED_IN_DOUBT
from handrail.storage.transaction import Record, Result, Table, Tx, placeholders

NEWEST = 2**62
SEARCHED_FIRST = 1000

_evidence = Table("evidence", EvidenceRecord, json_columns=("value",))
_artifacts = Table("artifacts", Artifact)

_ASKS_SOMEONE = (
    "SELECT 1 FROM calls WHERE calls.run_id = runs.id AND calls.state = 'waiting' "
    "AND calls.kind IN ('review', 'ask') AND calls.answer IS NULL"
)
_AWAITS_A_PERSON = (
    "state IN ('queued', 'running', 'waiting', 'blocked', 'held') "
    f"AND (state IN ('blocked', 'held') OR EXISTS ({_ASKS_SOMEONE}))"
)


@dataclass(frozen=True)
class Sight:
    """Limits a query to the runs that one person requested, or that were shown to one of their audiences."""

    person: str
    audiences: Collection[str]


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


def run_ids(tx: Tx, sight: Sight | None, state: State | None, before: int, limit: int) -> list[int]:
    """Returns the ids of the newest runs that `sight` allows, or of all runs if it is None."""
    where, values = ("state = ?", [state]) if state else ("1 = 1", [])
    if sight is None or (state and state.live):
        return _newest(tx, sight, where, values, before, limit)
    # Ended runs pile up. Someone who sees many finds a page among the latest; for others, their own are few.
    floor = min(before, tx.value("SELECT max(id) FROM runs") or 0) - SEARCHED_FIRST
    ids = _newest(tx, sight, f"{where} AND id > ?", [*values, floor], before, limit)
    return ids if len(ids) == limit else _among_their_own(tx, sight, state, before, limit)


def ids_awaiting_a_person(tx: Tx, sight: Sight | None, before: int, limit: int) -> list[int]:
    """Returns the runs that are blocked, held, asking someone, or closed with an action of unknown outcome."""
    found = (_newest(tx, sight, where, [], before, limit) for where in (_AWAITS_A_PERSON, CLOSED_IN_DOUBT))
    return sorted(chain(*found), reverse=True)[:limit]


def count_awaiting_a_person(tx: Tx, sight: Sight | None) -> int:
    visible, values = _visible(sight)
    counts = (f"SELECT count(*) FROM runs WHERE {visible} AND {where}" for where in (_AWAITS_A_PERSON, CLOSED_IN_DOUBT))
    return sum(tx.value(count, *values) for count in counts)


def count_live(tx: Tx, sight: Sight | None) -> dict[str, int]:
    """Counts live runs by state. Ended runs are left out, since counting them would get slower every day."""
    live, (visible, values) = [state for state in State if state.live], _visible(sight)
    query = f"SELECT state, count(*) FROM runs WHERE state IN ({placeholders(live)}) AND {visible} GROUP BY state"
    return dict(tx.rows(query, *live, *values))


def timeline(tx: Tx, run_id: int, before: int, size: int) -> Page[Event]:
    return Page.of([(event.id, event) for event in reversed(events.latest(tx, run_id, size + 1, before))], size)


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
    posted = "kind IN ('said', 'stopped', 'held')"
    return _containing(tx, run_id, containing, ("content", "reviews", "1 = 1"), ("detail", "events", posted))


def _containing(tx: Tx, run_id: int, text: str, *sources: tuple[str, str, str]) -> list[str]:
    return [
        value
        for column, table, where in sources
        for value in tx.column(
            f"SELECT {column} FROM {table} WHERE run_id = ? AND {where} AND {column} LIKE ?", run_id, f"%{text}%"
        )
    ]


def _visible(sight: Sight | None) -> tuple[str, list[str]]:
    if sight is None:
        return "1 = 1", []
    shown = f"SELECT 1 FROM audiences WHERE run_id = runs.id AND role IN ({placeholders(sight.audiences)})"
    return f"(requester = ? OR EXISTS ({shown}))", [sight.person, *sight.audiences]


def _newest(tx: Tx, sight: Sight | None, where: str, values: Sequence[Any], before: int, limit: int) -> list[int]:
    visible, theirs = _visible(sight)
    query = f"SELECT id FROM runs WHERE id < ? AND {visible} AND {where} ORDER BY id DESC LIMIT ?"
    return tx.column(query, before, *theirs, *values, limit)


def _among_their_own(tx: Tx, sight: Sight, ended: State | None, before: int, limit: int) -> list[int]:
    """Starts from the person's own runs. The `|| ''` and `+ 0` keep the planner off the indexes of all runs."""
    where, values = ("live = 0 AND state || '' = ?", [ended]) if ended else ("1 = 1", [])
    asked_for = f"SELECT id FROM runs WHERE requester = ? AND {where} AND id + 0 < ? ORDER BY id + 0 DESC LIMIT ?"
    ids = set(tx.column(asked_for, sight.person, *values, before, limit))
    shown = f"SELECT run_id FROM audiences CROSS JOIN runs WHERE id = run_id AND role = ? AND {where} AND run_id < ?"
    for audience in sight.audiences:
        ids.update(tx.column(f"{shown} ORDER BY run_id DESC LIMIT ?", audience, *values, before, limit))
    return sorted(ids, reverse=True)[:limit]


def _page(tx: Tx, table: Table[Record], name: str, where: str, run_id: int, before: int, size: int) -> Page[Record]:
    """Pages through records that have no id field, by selecting their ids separately."""
    clause, values = f"WHERE {where} AND id < ? ORDER BY id DESC LIMIT ?", (run_id, before, size + 1)
    ids = tx.column(f"SELECT id FROM {name} {clause}", *values)
    return Page.of(list(zip(ids, table.select(tx, clause, *values), strict=True)), size)
