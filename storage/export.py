"""Every row of a database, a page at a time, for copying it to another kind."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from handrail.storage import migrations
from handrail.storage.transaction import Tx, placeholders

ROWS_A_PAGE = 256
_PARENTS_FIRST = {"reviews": ["question_id"]}
"""Reviews are copied in the order asked and not by id, because each refers to the one before it."""


class Layout(NamedTuple):
    name: str
    columns: list[str]
    key: list[str]


def layouts() -> list[Layout]:
    """Returns the layout of every table, each after the tables that it refers to."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as blank:
        migrations.migrate(blank)
        tx, found = Tx(blank), []
        # Each database keeps its own full-text index of the rows that it is given.
        ours = "type = 'table' AND name NOT LIKE 'sqlite%' AND name NOT LIKE 'search_index%'"
        for name in tx.column(f"SELECT name FROM sqlite_master WHERE {ours}"):
            key = tx.column("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", name)
            columns = tx.column("SELECT name FROM pragma_table_info(?)", name)
            found.append(Layout(name, columns, _PARENTS_FIRST.get(name, key)))
    return found


def pages(tx: Tx, table: Layout) -> Iterator[list[Any]]:
    select, key = f"SELECT {', '.join(table.columns)} FROM {table.name}", ", ".join(table.key)
    if not key:
        yield sorted(tx.rows(select), key=repr)
        return
    page = tx.rows(f"{select} ORDER BY {key} LIMIT {ROWS_A_PAGE}")
    while page:
        yield page
        last = [page[-1][table.columns.index(column)] for column in table.key]
        page = tx.rows(f"{select} WHERE ({key}) > ({placeholders(last)}) ORDER BY {key} LIMIT {ROWS_A_PAGE}", *last)


def copy(source: Tx, target: Tx) -> int:
    """Copies every table, and returns the number of rows copied."""
    return sum(
        target.execute_rows(f"INSERT INTO {table.name} ({', '.join(table.columns)}) VALUES {{rows}}", page)
        for table in layouts()
        for page in pages(source, table)
    )
