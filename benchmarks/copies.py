"""Fills a database with copies of a real run. Tables, columns and keys are read from it, so the schema may change."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

STILL_TO_BE_TOLD = {"notices", "outbox"}
"""These are not copied: an old run has nothing left to say."""


def copy_run(
    database: Path,
    run: int,
    copies: int,
    *,
    events: int = 0,
    changed: Mapping[str, str] | None = None,
    only: Mapping[str, str] | None = None,
) -> None:
    """With its rows in every table, and at least that many `events`. Nothing else may have the database open.

    `changed` gives columns of `runs` other values, and `only` picks the copies that get rows in a table. Both hold SQL,
    in which `i` counts the copies from 1.
    """
    with closing(sqlite3.connect(database)) as db, db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000")
        _repeat_a_step(db, run, events)
        owned = {"runs": "id"} | {table: "run_id" for table in _tables_about_runs(db)}
        new_ids = {table: _new_id(db, table, f"{owner} = {run}") for table, owner in owned.items()}
        for table, owner in owned.items():
            keys = dict(db.execute('SELECT "from", "table" FROM pragma_foreign_key_list(?)', [table]))
            keys |= {"id": table, "run_id": "runs"}
            values = {name: new_ids.get(keys.get(name, ""), "{}").format(f'"{name}"') for name in _columns(db, table)}
            if "ref" in values:  # each copy has its own messages in the chat
                values["ref"] = "iif(ref = '', '', ref || '-' || i)"
            if table == "runs":
                values |= changed or {}
            # CROSS JOIN fixes the order of the loops, so that rows are appended run by run.
            db.execute(
                "WITH RECURSIVE n(i) AS (SELECT 1 WHERE :copies UNION ALL SELECT i + 1 FROM n WHERE i < :copies), "
                f"original AS MATERIALIZED (SELECT * FROM {table} WHERE {owner} = {run}) "
                f"INSERT INTO {table} ({', '.join(map(_quoted, values))}) SELECT {', '.join(values.values())} "
                f"FROM n CROSS JOIN original WHERE {(only or {}).get(table, 'true')}",
                {"copies": copies},
            )


def _quoted(name: str) -> str:
    return f'"{name}"'


def _columns(db: sqlite3.Connection, table: str) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])]


def _tables_about_runs(db: sqlite3.Connection) -> list[str]:
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return [table for table in tables if "run_id" in _columns(db, table) and table not in STILL_TO_BE_TOLD]


def _new_id(db: sqlite3.Connection, table: str, of_the_run: str) -> str:
    """SQL for a copy's id in that table, with `{}` for the original's."""
    if "id" not in _columns(db, table):
        return "{}"
    [(first, last)] = db.execute(f"SELECT min(id), max(id) FROM {table} WHERE {of_the_run}")
    if not isinstance(first, int):
        return "{} || '-' || i"
    [(highest,)] = db.execute(f"SELECT max(id) FROM {table}")
    return f"{{}} + {highest + 1 - first} + (i - 1) * {last + 1 - first}"


def _repeat_a_step(db: sqlite3.Connection, run: int, events: int) -> None:
    columns = ", ".join(_quoted(name) for name in _columns(db, "events") if name != "id")
    [(present,)] = db.execute("SELECT count(*) FROM events WHERE run_id = ?", [run])
    step = f"SELECT {columns} FROM events WHERE run_id = ? AND kind = 'step_done' LIMIT 1"
    for _ in range(events - present):
        assert db.execute(f"INSERT INTO events ({columns}) {step}", [run]).rowcount, "the run needs a finished step"
