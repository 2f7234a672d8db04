"""Finds and counts runs by their words, state, task, requester and times. `waits` lists those that await a person."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

from handrail.storage import search_terms
from handrail.storage.records.runs import RunRecord, State
from handrail.storage.search_terms import Query
from handrail.storage.tables import runs, search_index
from handrail.storage.tables.pages import NEWEST
from handrail.storage.transaction import Tx, placeholders

MOST_TERMS = 48
"""A longer text is searched for by its beginning."""
COMMON_IN_RECEIPTS = 100
"""A word that is in this many groups of earlier receipts does not by itself make their runs worth a closer look."""
MOST_READ_FOR_STATES = 2000
"""To count more runs than this by state, the index alone is quicker than reading the state of each."""

_ANY_IN_STATE = "SELECT 1 FROM runs WHERE state = ? LIMIT 1"
_EXTREMES = """SELECT min(at), max(at) FROM (
    SELECT min(state_since) AS at FROM runs WHERE live = 0
    UNION ALL SELECT min(state_since) FROM runs WHERE live = 1
    UNION ALL SELECT max(state_since) FROM runs WHERE live = 0
    UNION ALL SELECT max(state_since) FROM runs WHERE live = 1
    UNION ALL SELECT created_at FROM runs WHERE id IN ((SELECT min(id) FROM runs), (SELECT max(id) FROM runs))
) AS moments"""


@dataclass(frozen=True)
class Filter:
    """What a run must be like. A part that is empty allows any. A span includes its start, and not its end."""

    words: str = ""
    """Text as a person typed it. Every word must be in the task's name, or the goal, inputs, receipts or result."""
    states: Collection[State] = ()
    tasks: Collection[str] = ()
    requester: str | None = None
    since: float | None = None
    """With `until`, this is about when the run last changed state. For an ended run, that is when it ended."""
    until: float | None = None
    started_since: float | None = None
    started_until: float | None = None

    @property
    def is_empty(self) -> bool:
        return replace(self, states=tuple(self.states), tasks=tuple(self.tasks)) == Filter()


@dataclass(frozen=True)
class Scope:
    """The runs that someone may see, which are those that any part allows. Pass None in its place for every run."""

    chats: Collection[str] = ()
    requester: str | None = None
    audiences: Collection[str] = ()
    starter: str | None = None


def find(
    tx: Tx, scope: Scope | None, wanted: Filter, limit: int, *, oldest_first: bool = False, before: int | None = None
) -> list[RunRecord]:
    """Returns runs in the order of their ids, newest first. `before` keeps only those with a lower id."""
    before = NEWEST if before is None else before
    search = _Search(tx, scope, wanted)
    ids = search.indexed(limit, before, oldest_first) + [run_id for run_id in search.others() if run_id < before]
    return runs.with_ids(tx, sorted(ids, reverse=not oldest_first)[:limit])


def count(tx: Tx, scope: Scope | None, wanted: Filter, most: int) -> int:
    """Stops counting at `most`."""
    search = _Search(tx, scope, wanted)
    return min(search.count_indexed(most) + len(search.others()), most)


def count_by_state(tx: Tx, scope: Scope | None, wanted: Filter, most: int) -> dict[State, int]:
    """Counts up to `most` runs in each state. A state that has none is left out."""
    search = _Search(tx, scope, wanted)
    counts, before = Counter(search.others().values()), NEWEST
    states = [state for state in set(wanted.states or State) if tx.rows(_ANY_IN_STATE, state)]
    if len(states) > 1 and most <= MOST_READ_FOR_STATES:
        # A search with few matches goes through the whole index, which must not be done again for each state.
        found = search.indexed_with_states(most)
        counts.update(State(state) for _, state in found)
        states, before = (states, min(found)[0]) if found and len(found) == most else ([], 0)
    for state in states:
        if (left := most - counts[state]) > 0:
            counts[state] += _Search(tx, scope, replace(wanted, states=[state])).count_indexed(left, before)
    return {state: min(counts[state], most) for state in State if counts[state]}


def states_of_newest(tx: Tx, scope: Scope | None, wanted: Filter, most: int) -> Counter[State]:
    """Counts by state, and stops at about `most` in all. That takes one pass, where `count_by_state` may take ten."""
    search = _Search(tx, scope, wanted)
    indexed = Counter(map(itemgetter(1), search.indexed_with_states(most)))
    return Counter(search.others().values()) + Counter({State(state): count for state, count in indexed.items()})


def within(scope: Scope | None) -> tuple[str, list[Any]]:
    """Returns SQL, with its values, that is true of a row of `runs` in the scope."""
    if scope is None:
        return "1 = 1", []
    shown = "EXISTS (SELECT 1 FROM audiences WHERE run_id = runs.id AND role || '' IN ({}))"
    parts = {
        "runs.chat IN ({})": scope.chats,
        "runs.requester IN ({})": _listed(scope.requester),
        "runs.starter IN ({})": _listed(scope.starter),
        shown: scope.audiences,
    }
    allowed, values = _filled(parts)
    return f"({' OR '.join(allowed) or '1 = 0'})", values


class _Search:
    """One search. The index answers for most runs, and `others` gives the few for which it cannot."""

    def __init__(self, tx: Tx, scope: Scope | None, wanted: Filter) -> None:
        self._tx = tx
        self._words = search_terms.query_for(wanted.words)[:MOST_TERMS]
        self._is_hopeless = bool(wanted.words.strip()) and not self._words
        periods = _periods(tx, wanted)
        self._query = self._words + _names(scope, wanted) + periods
        self._has_times = bool(periods)
        condition, self._values = _condition(scope, wanted)
        # As a subquery, the condition cannot lead the planner to start from an index of all runs.
        self._fits = f"(SELECT {condition} FROM runs WHERE runs.id = hit.id)"

    def indexed(self, limit: int, before: int, oldest_first: bool) -> list[int]:
        sql, values = self._hits(before, oldest_first, checked=True)
        return self._tx.column(f"{sql} LIMIT ?", *values, limit) if sql else []

    def indexed_with_states(self, limit: int) -> list[tuple[int, str]]:
        """Returns the newest."""
        sql, values = self._hits(NEWEST, oldest_first=False, checked=self._has_times)
        with_states = f"SELECT id, (SELECT state FROM runs WHERE runs.id = hits.id) FROM ({sql} LIMIT ?) AS hits"
        return self._tx.rows(with_states, *values, limit) if sql else []

    def count_indexed(self, most: int, before: int = NEWEST) -> int:
        """Only the terms for times are inexact, so without them no run's row needs to be read."""
        sql, values = self._hits(before, oldest_first=not self._has_times, checked=self._has_times)
        return int(self._tx.value(f"SELECT count(*) FROM ({sql} LIMIT ?) AS hits", *values, most)) if sql else 0

    def others(self) -> dict[int, State]:
        """Returns the matching runs that are unindexed, or have a word only in an earlier receipt."""
        if self._is_hopeless:
            return {}
        tx, unindexed = self._tx, f"FROM runs AS hit WHERE unindexed = 1 AND {self._fits}"
        states = dict(tx.rows(f"SELECT id, state {unindexed}", *self._values))
        if not self._words:
            return {run_id: State(state) for run_id, state in states.items()}
        known = search_index.current_words(tx, f"SELECT id {unindexed}", *self._values) if states else {}
        earlier = {word: search_index.runs_with_a_receipt(tx, word, COMMON_IN_RECEIPTS) for word in self._words}
        if likely := set().union(*filter(None, earlier.values())):
            indexed = f"SELECT id, state FROM runs AS hit WHERE id IN ({placeholders(likely)}) AND unindexed = 0"
            states |= (fitting := dict(tx.rows(f"{indexed} AND {self._fits}", *likely, *self._values)))
            stored = search_index.stored_terms(tx, fitting)
            known |= {run_id: terms for run_id, terms in stored.items() if any(map(terms.isdisjoint, self._words))}

        def has_every_word(run_id: int, terms: set[str]) -> bool:
            missing = {word: having for word, having in earlier.items() if terms.isdisjoint(word)}
            return all(run_id in having for having in missing.values() if having is not None) and all(
                search_index.has_a_receipt(tx, run_id, word) for word, having in missing.items() if having is None
            )

        return {run_id: State(states[run_id]) for run_id, terms in known.items() if has_every_word(run_id, terms)}

    def _hits(self, before: int, oldest_first: bool, *, checked: bool) -> tuple[str, list[Any]]:
        if self._is_hopeless or not all(self._query):
            return "", []
        if not self._query:
            order = "" if oldest_first else "DESC"
            return f"SELECT id FROM runs WHERE id < ? AND unindexed = 0 ORDER BY id {order}", [before]
        condition = "hit.id NOT IN (SELECT id FROM runs WHERE unindexed = 1)" + f" AND {self._fits}" * checked
        sql, values = search_index.matching(self._tx, self._query, before, oldest_first, condition)
        return sql, values + self._values * checked


def _condition(scope: Scope | None, wanted: Filter) -> tuple[str, list[Any]]:
    allowed, theirs = within(scope)
    parts = {
        "runs.state IN ({})": wanted.states,
        "runs.task IN ({})": wanted.tasks,
        "runs.requester = {}": _listed(wanted.requester),
        "runs.state_since >= {}": _listed(wanted.since),
        "runs.state_since < {}": _listed(wanted.until),
        "runs.created_at >= {}": _listed(wanted.started_since),
        "runs.created_at < {}": _listed(wanted.started_until),
    }
    conditions, values = _filled(parts)
    return " AND ".join([*conditions, allowed]), values + theirs


def _names(scope: Scope | None, wanted: Filter) -> Query:
    def terms(kind: str, names: Collection[str]) -> tuple[str, ...]:
        return tuple(search_terms.of_name(kind, name) for name in names)

    query = [
        terms(search_index.STATE, wanted.states),
        terms(search_index.TASK, wanted.tasks),
        terms(search_index.REQUESTER, _listed(wanted.requester)),
    ]
    if scope is None:
        return list(filter(None, query))
    allowed = (
        *terms(search_index.CHAT, scope.chats),
        *terms(search_index.REQUESTER, _listed(scope.requester)),
        *terms(search_index.STARTER, _listed(scope.starter)),
        *terms(search_index.AUDIENCE, scope.audiences),
    )
    return [*filter(None, query), allowed]


def _periods(tx: Tx, wanted: Filter) -> Query:
    spans = {
        search_index.CHANGED: (wanted.since, wanted.until),
        search_index.STARTED: (wanted.started_since, wanted.started_until),
    }
    if not (spans := {kind: span for kind, span in spans.items() if span != (None, None)}):
        return []
    [(earliest, latest)] = tx.rows(_EXTREMES)
    return [search_terms.covering(kind, *span, earliest or 0, latest or 0) for kind, span in spans.items()]


def _filled(parts: dict[str, Collection[Any]]) -> tuple[list[str], list[Any]]:
    """Returns the conditions that have values, with a placeholder for each, and those values."""
    given = {sql: values for sql, values in parts.items() if values}
    return [sql.format(placeholders(each)) for sql, each in given.items()], [v for each in given.values() for v in each]


def _listed(value: Any) -> list[Any]:
    return [] if value is None else [value]
