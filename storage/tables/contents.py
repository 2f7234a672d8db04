"""Which tables have anything of a run's. Most runs use few of them, and one query then saves a dozen."""

from typing import NamedTuple

from handrail.storage.transaction import Tx


class Contents(NamedTuple):
    open_calls: bool
    actions: bool
    places: bool
    evidence: bool
    observations: bool
    artifacts: bool
    reviews: bool
    signals: bool


_OPEN_CALLS = "calls WHERE (state = 'running' OR state = 'waiting') AND"
_SOURCES = (_OPEN_CALLS, *(f"{table} WHERE" for table in Contents._fields[1:]))
_QUERY = "SELECT " + ", ".join(f"EXISTS (SELECT 1 FROM {source} run_id = ?)" for source in _SOURCES)


def contents_of(tx: Tx, run_id: int) -> Contents:
    return Contents(*tx.rows(_QUERY, *[run_id] * len(_SOURCES))[0])
