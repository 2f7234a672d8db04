"""The `search_entries` table, and the database's full-text index of it.

A run's entry has the run's id. Its terms are the run's words, and also its chat, people, task, state and times. So the
index itself intersects any search, however many runs each part of it would match alone.

A change to a run only marks it as `unindexed`. The store has `catch_up` write the entries of many runs at once, and
until then a search reads those few runs directly.

Only the latest receipts are in a run's entry, which would otherwise cost more with each action. Every full group of
receipts has an entry of its own, with a negative id, which is written once.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from handrail.storage import search_terms, secrets
from handrail.storage.search_terms import Query, of_moment, of_name
from handrail.storage.transaction import Tx, placeholders

CHAT, REQUESTER, STARTER, AUDIENCE, TASK, STATE, CHANGED, STARTED = "crbatsmn"
"""The kinds of term that are not words."""

RUNS_A_BATCH = 64
RECEIPTS_A_GROUP = 16
GROUPS_A_RUN = 2**24
INPUT_CHARACTERS, VALUE_CHARACTERS = 10_000, 2000
"""How much of a run's inputs is searched, and how much of its result and of each receipt."""
BLOCK_BITS = 15
"""PostgreSQL's index gives its matches in no order, so it is asked about one block of 2**15 ids at a time."""

_TSVECTOR = "array_to_tsvector(string_to_array(terms, ' '))"
_BLOCK = f"ARRAY[greatest(id >> {BLOCK_BITS}, -1)]"
# Every search reads through the list of pending entries, so it is kept short.
POSTGRES_INDEX = (
    f"CREATE INDEX search_index ON search_entries USING gin (({_TSVECTOR}), ({_BLOCK})) "
    "WITH (gin_pending_list_limit = 64);"
)

_RECEIPT = f"""CASE WHEN brief = receipt THEN nullif(brief, 'null')
    ELSE brief || ' ' || substr(receipt, 1, {VALUE_CHARACTERS}) END"""
_DONE = "SELECT coalesce(max(number), 0) FROM actions WHERE run_id = runs.id AND number IS NOT NULL"
_GROUPS = f"""SELECT coalesce(-min(id) - runs.id * {GROUPS_A_RUN}, 0) FROM search_entries
    WHERE id < -runs.id * {GROUPS_A_RUN} AND id > -(runs.id + 1) * {GROUPS_A_RUN}"""
_SOURCES = f"""SELECT id, state, task, chat, requester, starter, state_since, created_at,
    (SELECT {{joined}}(role, '\n') FROM audiences WHERE run_id = runs.id), ({_DONE}), ({_GROUPS}),
    goal || ' ' || (SELECT former_goals FROM run_data WHERE run_id = runs.id),
    (SELECT substr(input, 1, {INPUT_CHARACTERS}) || ' '
        || substr(coalesce(nullif(result, 'null'), ''), 1, {VALUE_CHARACTERS}) FROM run_data WHERE run_id = runs.id),
    (SELECT {{joined}}({_RECEIPT}, ' ') FROM actions
        WHERE run_id = runs.id AND number > ({_DONE}) - {RECEIPTS_A_GROUP}),
    (SELECT {{joined}}(substr(value, 1, {VALUE_CHARACTERS}), ' ') FROM evidence
        WHERE run_id = runs.id AND superseded = 0 AND reported = 1 AND id >= coalesce((SELECT id FROM evidence
            WHERE run_id = runs.id AND superseded = 0 ORDER BY id DESC LIMIT 1 OFFSET 99), 0))
    FROM runs WHERE id IN ({{chosen}}) ORDER BY id"""
_SAVE = (
    "INSERT INTO search_entries (id, terms) VALUES {rows} "
    "ON CONFLICT (id) DO UPDATE SET terms = excluded.terms WHERE search_entries.terms <> excluded.terms"
)

_FIELD = re.compile(r'"([\w -]*+)": ?(?:(null|false|""|\[\]|\{\})|"(?:[^"\\]++|\\.)*+"?)')
"""A field of JSON, with its name, that is either empty or a string."""
_NAMES_A_SECRET = re.compile(
    r"(?:pass(?:word|wd|phrase)|secret|token|credentials?|authorization|(?:api|access|private).?key)$"
)
_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')


class _Source(NamedTuple):
    """What a run's entry is made from."""

    id: int
    state: str
    task: str
    chat: str | None
    requester: str
    starter: str
    state_since: float
    created_at: float
    audiences: str | None
    actions_done: int
    groups_stored: int
    goals: str
    input_and_result: str | None
    latest_receipts: str | None
    reported_evidence: str | None

    def words(self) -> set[str]:
        values = (self.input_and_result, self.latest_receipts, self.reported_evidence)
        return _words(f"{self.task} {self.goals} {_as_text(' '.join(filter(None, values)))}")

    def terms(self) -> set[str]:
        names = [(TASK, self.task), (STATE, self.state), (REQUESTER, self.requester), (STARTER, self.starter)]
        names += [(CHAT, self.chat or ""), *((AUDIENCE, each) for each in (self.audiences or "").split("\n"))]
        times = of_moment(CHANGED, self.state_since) + of_moment(STARTED, self.created_at)
        return self.words().union(times, [of_name(kind, name) for kind, name in names if name])


def mark_changed(tx: Tx, run_id: int) -> None:
    tx.execute("UPDATE runs SET unindexed = 1 WHERE id = ? AND unindexed = 0", run_id)


def mark_receipts_changed(tx: Tx, run_id: int) -> None:
    """Has all of the run's receipts indexed again, since an earlier one may have been corrected."""
    _remove_groups(tx, run_id)
    mark_changed(tx, run_id)


def is_behind(tx: Tx) -> bool:
    """Whether at least a whole batch of runs is waiting to be indexed."""
    return bool(tx.rows(f"SELECT id FROM runs WHERE unindexed = 1 ORDER BY id LIMIT 1 OFFSET {RUNS_A_BATCH - 1}"))


def catch_up(tx: Tx, most: int = RUNS_A_BATCH, *, with_running: bool = True) -> bool:
    """Writes the entries of a batch of unindexed runs. Returns whether there may be more."""
    chosen = "unindexed = 1" if with_running else "unindexed = 1 AND state <> 'running'"
    batch = f"SELECT id FROM runs WHERE {chosen} ORDER BY id LIMIT ?"
    if sources := _sources(tx, batch, most):
        entries = [(source.id, source.terms()) for source in sources]
        entries += [group for source in sources for group in _new_groups(tx, source)]
        # FTS5 starts a new segment whenever an id is lower than the one before.
        tx.execute_rows(_SAVE, sorted((entry_id, " ".join(sorted(terms))) for entry_id, terms in entries))
        tx.execute(f"UPDATE runs SET unindexed = 0 WHERE id IN ({batch})", most)
    return len(sources) == most


def remove(tx: Tx, run_ids: Collection[int]) -> None:
    tx.execute(f"DELETE FROM search_entries WHERE id IN ({placeholders(run_ids)})", *run_ids)
    for run_id in run_ids:
        _remove_groups(tx, run_id)


def matching(tx: Tx, query: Query, before: int, oldest_first: bool, condition: str) -> tuple[str, list[Any]]:
    """Returns SQL, with its values, for the ids of the runs whose entries match, in order.

    `condition` is SQL about `hit.id`. Its values come after those returned, and a LIMIT may follow it.
    """
    order = "" if oldest_first else "DESC"
    if tx.is_sqlite:
        hits = "SELECT rowid AS id FROM search_index WHERE search_index MATCH ? AND rowid > 0 AND rowid < ?"
        return f"SELECT id FROM ({hits}) AS hit WHERE {condition} ORDER BY id {order}", [_for_fts5(query), before]
    last = f"least(CAST(? AS BIGINT), (SELECT coalesce(max(id), 0) FROM runs)) >> {BLOCK_BITS}"
    blocks = f"generate_series(0, {last})" if oldest_first else f"generate_series({last}, 0, -1)"
    # A lateral subquery that sorts is always run block by block, so a LIMIT ends the search early.
    hits = f"SELECT id FROM search_entries WHERE {_in_postgres(query, 'block')} AND id + 0 < ? ORDER BY id + 0 {order}"
    sql = f"SELECT id FROM {blocks} AS block, LATERAL ({hits} OFFSET 0) AS hit WHERE {condition}"
    return sql, [before, *_for_postgres(query), before]


def runs_with_a_receipt(tx: Tx, terms: tuple[str, ...], most: int) -> set[int] | None:
    """Returns the runs with one of the terms in a group of receipts, or None if `most` groups or more have one."""
    if tx.is_sqlite:
        groups = "SELECT rowid FROM search_index WHERE search_index MATCH ? AND rowid < 0 LIMIT ?"
        found = tx.column(groups, _for_fts5([terms]), most)
    else:
        groups = f"SELECT id FROM search_entries WHERE {_in_postgres([terms], 'CAST(-1 AS BIGINT)')} LIMIT ?"
        found = tx.column(groups, *_for_postgres([terms]), most)
    return {-group // GROUPS_A_RUN for group in found} if len(found) < most else None


def has_a_receipt(tx: Tx, run_id: int, terms: tuple[str, ...]) -> bool:
    """Whether any of the run's groups of receipts has one of the terms."""
    has_one = " OR ".join(["replace(' ' || terms || ' ', ?, '') <> ' ' || terms || ' '"] * len(terms))
    groups = f"SELECT 1 FROM search_entries WHERE id > ? AND id < ? AND ({has_one}) LIMIT 1"
    return bool(tx.rows(groups, *_around_groups(run_id), *(f" {term} " for term in terms)))


def stored_terms(tx: Tx, run_ids: Collection[int]) -> dict[int, set[str]]:
    entries = f"SELECT id, terms FROM search_entries WHERE id IN ({placeholders(run_ids)})"
    return {run_id: set(terms.split()) for run_id, terms in tx.rows(entries, *run_ids)} if run_ids else {}


def current_words(tx: Tx, chosen: str, *values: Any) -> dict[int, set[str]]:
    """Returns the terms of the words that `catch_up` would store for the runs whose ids this SQL selects."""
    return {
        source.id: source.words().union(*(terms for _, terms in _new_groups(tx, source)))
        for source in _sources(tx, chosen, *values)
    }


def _sources(tx: Tx, chosen: str, *values: Any) -> list[_Source]:
    sql = _SOURCES.format(joined="group_concat" if tx.is_sqlite else "string_agg", chosen=chosen)
    return [_Source(*row) for row in tx.rows(sql, *values)]


def _new_groups(tx: Tx, run: _Source) -> Iterator[tuple[int, set[str]]]:
    """Yields the id and terms of each full group of the run's receipts that has no entry yet."""
    receipts = f"SELECT {_RECEIPT} FROM actions WHERE run_id = ? AND number > ? AND number <= ?"
    for group in range(run.groups_stored + 1, run.actions_done // RECEIPTS_A_GROUP + 1):
        found = tx.column(receipts, run.id, (group - 1) * RECEIPTS_A_GROUP, group * RECEIPTS_A_GROUP)
        yield -(run.id * GROUPS_A_RUN + group), _words(_as_text(" ".join(filter(None, found))))


def _around_groups(run_id: int) -> tuple[int, int]:
    return -(run_id + 1) * GROUPS_A_RUN, -run_id * GROUPS_A_RUN


def _remove_groups(tx: Tx, run_id: int) -> None:
    tx.execute("DELETE FROM search_entries WHERE id > ? AND id < ?", *_around_groups(run_id))


def _as_text(values: str) -> str:
    """Unescapes JSON, and drops its empty and secret fields. It is not parsed, since it may have been cut short."""
    values = _FIELD.sub(lambda field: " " if field[2] or _NAMES_A_SECRET.search(field[1].lower()) else field[0], values)
    return _ESCAPES.sub(lambda escapes: str(json.loads(f'"{escapes[0]}"')), values) if "\\" in values else values


def _words(text: str) -> set[str]:
    return search_terms.of_text(secrets.blank(text).replace(secrets.BLANK, " "))


def _for_fts5(query: Query) -> str:
    return " AND ".join("(" + " OR ".join(f'"{term}"' for term in terms) + ")" for terms in query)


def _in_postgres(query: Query, block: str) -> str:
    """GIN skips ahead from one condition to the next, but not within one, so each part of the query has its own."""
    return " AND ".join([f"{_BLOCK} @> ARRAY[{block}]", *[f"{_TSVECTOR} @@ CAST(? AS tsquery)"] * len(query)])


def _for_postgres(query: Query) -> Sequence[str]:
    return [" | ".join(f"'{term}'" for term in terms) for terms in query]
