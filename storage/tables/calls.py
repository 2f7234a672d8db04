"""The `calls` table, which is the replay log."""

import json
from collections.abc import Sequence
from dataclasses import fields
from itertools import starmap
from operator import attrgetter
from typing import Any, cast

from handrail.storage.records.calls import ASIDES, CallKind, CallRecord, CallState
from handrail.storage.transaction import Table, Tx, encode

ALL = 2**62
SEARCHED = 100

_calls = Table("calls", CallRecord, json_columns=("detail", "answer"))
_ALL_COLUMNS = ", ".join(field.name for field in fields(CallRecord))
_KINDS, _STATES = {kind.value: kind for kind in CallKind}, {state.value: state for state in CallState}
_NAMED = "kind NOT IN ('{}')".format("', '".join((*ASIDES, CallKind.SETUP)))
_KEY = "run_id = ? AND name = ? AND occurrence = ?"

# People write `answer` and `attempt_limit`, so the run's own writes must leave those two alone.
_WRITTEN_BY_RUN = (
    *(field.name for field in fields(CallRecord) if field.name not in ("answer", "attempt_limit", "detail")),
    "detail",
)
_SAVE = (
    f"INSERT INTO calls ({', '.join(_WRITTEN_BY_RUN)}) VALUES {{rows}} "
    "ON CONFLICT (run_id, name, occurrence) DO UPDATE SET "
    + ", ".join(f"{column} = excluded.{column}" for column in _WRITTEN_BY_RUN[3:])
)

_plain_columns = attrgetter(*_WRITTEN_BY_RUN[:-1])


def as_row(call: CallRecord) -> tuple[Any, ...]:
    return *_plain_columns(call), encode(call.detail)


def save_rows(tx: Tx, rows: Sequence[tuple[Any, ...]]) -> None:
    """Inserts or updates calls. If there are several rows for one call, the last wins."""
    tx.execute_rows(_SAVE, list({row[:3]: row for row in rows}.values()))


def update(tx: Tx, call: CallRecord, **values: Any) -> None:
    _calls.update(tx, _KEY, call.run_id, call.name, call.occurrence, **values)


def find(tx: Tx, run_id: int, name: str, occurrence: int) -> CallRecord | None:
    return _calls.first(tx, f"WHERE {_KEY}", run_id, name, occurrence)


def is_done(tx: Tx, run_id: int, name: str, occurrence: int) -> bool:
    return bool(tx.value(f"SELECT state = 'done' FROM calls WHERE {_KEY}", run_id, name, occurrence))


def page_of_run(tx: Tx, run_id: int, after: tuple[str, int], limit: int) -> list[CallRecord]:
    """Every wake-up reads the whole log, so the records are made without the validation that `Table` gives them."""
    clause = "WHERE run_id = ? AND (name, occurrence) > (?, ?) ORDER BY name, occurrence LIMIT ?"
    page = list(starmap(CallRecord, tx.rows(f"SELECT {_ALL_COLUMNS} FROM calls {clause}", run_id, *after, limit)))
    for call in cast(list[Any], page):
        call.kind, call.state, call.provisional = _KINDS[call.kind], _STATES[call.state], bool(call.provisional)
        if call.detail or call.answer:
            call.detail, call.answer = (text and json.loads(text) for text in (call.detail, call.answer))
    return page


def last_named(tx: Tx, run_id: int, name: str) -> CallRecord | None:
    return _calls.first(tx, "WHERE run_id = ? AND name = ? ORDER BY occurrence DESC", run_id, name)


def last_turn(tx: Tx, run_id: int, name: str) -> CallRecord | None:
    """Finds the turn with a name such as `turn 5`, in whichever agent took it last."""
    ends_so = "substr('/' || name, length(name) + 2 - ?) = ?"
    clause = f"WHERE run_id = ? AND kind = 'turn' AND {ends_so} ORDER BY asked_after DESC"
    return _calls.first(tx, clause, run_id, len(name) + 1, f"/{name}")


def latest_finished(tx: Tx, run_id: int, limit: int) -> list[CallRecord]:
    """Returns the latest finished calls that the task itself named, newest first. It reads the whole log."""
    where = f"run_id = ? AND sequence IS NOT NULL AND {_NAMED}"
    return _calls.select(tx, f"WHERE {where} ORDER BY sequence DESC LIMIT ?", run_id, limit)


def recent(tx: Tx, run_id: int, limit: int) -> list[CallRecord]:
    """Returns the latest calls that the task itself named, finished or not, at a cost that has a ceiling.

    It takes a short log whole, since a fork's calls have no events. In a longer one, it goes by the latest events.
    """
    key = "SELECT name AS called, occurrence AS nth FROM"
    some = f"SELECT * FROM ({key} calls WHERE run_id = ? ORDER BY name, occurrence LIMIT {SEARCHED}) AS first_named"
    latest = f"SELECT * FROM ({key} events WHERE run_id = ? ORDER BY id DESC LIMIT {SEARCHED}) AS last_told"
    among = f"JOIN ({some} UNION {latest}) AS wanted ON name = called AND occurrence = nth WHERE run_id = ?"
    newest_first = "ORDER BY coalesce(sequence, asked_after + 1) DESC"
    return _calls.select(tx, f"{among} AND {_NAMED} {newest_first} LIMIT ?", run_id, run_id, run_id, limit)


def left_unfinished(tx: Tx, run_id: int, limit: int) -> list[str]:
    """Returns the names of the steps, checks and turns that were begun, and are neither finished nor waiting."""
    where = "run_id = ? AND state = 'pending' AND kind IN ('step', 'verify', 'observe', 'turn')"
    return tx.column(f"SELECT name FROM calls WHERE {where} ORDER BY started_at LIMIT ?", run_id, limit)


def finished_as(tx: Tx, run_id: int, sequence: int) -> CallRecord | None:
    return _calls.first(tx, "WHERE run_id = ? AND sequence = ?", run_id, sequence)


def doubt_since(tx: Tx, run_id: int, sequence: int) -> None:
    """Marks as provisional the calls made since the task received this result, which is about to be reopened.

    Checks are deleted, since they say nothing about the next attempt. So are the calls of actions, which are from then
    on matched by the `actions` table.
    """
    later = "run_id = ? AND asked_after >= ?"
    tx.execute(f"DELETE FROM calls WHERE {later} AND kind IN ('verify', 'act')", run_id, sequence)
    _calls.update(tx, later, run_id, sequence, provisional=1)


def remove_since(tx: Tx, run_id: int, sequence: int, prefix: str = "") -> list[CallRecord]:
    """Deletes the calls with this prefix made since the task received that result. Returns the waiting ones."""
    later = "run_id = ? AND asked_after >= ? AND substr(name, 1, ?) = ?"
    parameters = (run_id, sequence, len(prefix), prefix)
    waiting = _calls.select(tx, f"WHERE {later} AND state = 'waiting'", *parameters)
    tx.execute(f"DELETE FROM calls WHERE {later}", *parameters)
    return waiting


def copy_finished(tx: Tx, source: int, target: int) -> None:
    """Copies a run's finished calls, and also its unfinished sleeps, which would otherwise start again."""
    _calls.copy_run(tx, source, target)
    tx.execute("DELETE FROM calls WHERE run_id = ? AND sequence IS NULL AND kind <> 'sleep'", target)


def in_state(tx: Tx, run_id: int, state: CallState, limit: int = ALL) -> list[CallRecord]:
    """Returns the running, or the waiting, calls, oldest first."""
    # The state is spelled out so that the planner can use the partial index.
    return _calls.select(tx, f"WHERE run_id = ? AND state = '{state}' ORDER BY started_at LIMIT ?", run_id, limit)


def count_waiting(tx: Tx, run_id: int) -> int:
    return int(tx.value("SELECT count(*) FROM calls WHERE run_id = ? AND state = 'waiting'", run_id))
