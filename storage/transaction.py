"""The handle that reads and writes are given, the mapping of rows to records, and several writes in one commit."""

import inspect
import json
import sqlite3
from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from functools import cached_property, lru_cache
from itertools import chain, groupby, starmap
from typing import Any, Generic, Protocol, Self, TypeVar

from pydantic import BaseModel, TypeAdapter

from handrail.storage.secrets import for_table
from handrail.text import scrub

Record = TypeVar("Record")
Result = TypeVar("Result")

ROWS_A_STATEMENT = (32, 16, 8, 4, 2, 1)
IDS_A_STATEMENT = (1, 8, 64)
"""Each length of a list is another statement to compile, which costs as much as dozens of rows, so few are used."""
_from_json = json.JSONDecoder().raw_decode
_to_json = json.JSONEncoder(ensure_ascii=False, default=BaseModel.model_dump).encode
_STORED_AS_IS = {int, float, type(None)}


class Notification(IntEnum):
    """What a commit announces to this process, its workers or parent and, on PostgreSQL, all. Listeners poll too.

    The names are sent between processes, which may be of different releases, so they do not change.
    """

    WAKE = auto()
    STATE = auto()
    MOVED = auto()
    """A run changed state. The subject has the run and its new state, for the log."""
    STOP = auto()
    """A run must stop. The subject has its id and fencing token, so a late one cannot stop it after a resume."""
    POKE = auto()
    """Something has arrived for a run that is executing. The subject is as for `STOP`."""
    RELEASE = auto()
    """Another worker is about to take the run. The subject is as for `STOP`."""
    NOTICE = auto()
    INBOX = auto()
    OUTBOX = auto()
    ACCESS = auto()
    """Someone's roles have changed, or a channel, a link or a block."""
    DRAIN = auto()
    """The worker that has this run is about to be killed. The subject is as for `STOP`."""
    WORKERS = auto()
    """A supervisor has something to do: the suspects have changed, or a stop has been forced."""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


class Session(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any], /) -> Cursor:
        """`?` stands for each parameter."""


class RemoteSqlite:
    """A session on a SQLite connection that is in another process."""

    @abstractmethod
    def execute_all(self, statements: Sequence[tuple[str, Sequence[Any]]]) -> Iterator[Cursor]:
        """Executes them in one round trip, as far as the first that fails."""


class Tx:
    """One transaction. It may be used on the database's thread, so code that holds it must not touch the event loop."""

    def __init__(self, connection: Session) -> None:
        self._connection = connection
        self.notifications: dict[tuple[Notification, str], None] = {}

    @property
    def is_sqlite(self) -> bool:
        """Only full-text search needs other SQL on each database."""
        return isinstance(self._connection, sqlite3.Connection | RemoteSqlite)

    def execute(self, sql: str, *parameters: Any) -> int:
        """Returns the number of rows changed."""
        return self._connection.execute(sql, for_table(sql, _encoded(parameters))).rowcount

    def execute_rows(self, sql: str, rows: Sequence[Sequence[Any]]) -> int:
        """`{rows}` in `sql` stands for a VALUES list, and the rows are already encoded.

        `executemany` would have to win back the interpreter's lock for every row.
        """
        return sum(cursor.rowcount for cursor in self._in_parts(sql, rows))

    def returning(self, sql: str, rows: Sequence[Sequence[Any]]) -> list[Any]:
        """Does as `execute_rows` does, for a statement that returns rows. They are sorted, so new ids are in order."""
        return sorted(row for cursor in self._in_parts(sql, rows) for row in cursor.fetchall())

    def _in_parts(self, sql: str, rows: Sequence[Sequence[Any]]) -> Iterator[Cursor]:
        start, statements = 0, []
        for size in ROWS_A_STATEMENT:
            while len(rows) - start >= size:
                parameters = for_table(sql, list(chain.from_iterable(rows[start : start + size])))
                statements.append((_with_rows(sql, size, len(rows[0])), parameters))
                start += size
        if isinstance(self._connection, RemoteSqlite):
            return self._connection.execute_all(statements)
        return starmap(self._connection.execute, statements)

    def among(self, sql: str, ids: Sequence[int]) -> list[Any]:
        """Returns the rows of a query in which `{ids}` stands for the list after IN."""
        found: list[Any] = []
        for start in range(0, len(ids), IDS_A_STATEMENT[-1]):
            part = list(ids[start : start + IDS_A_STATEMENT[-1]])
            size = next(size for size in IDS_A_STATEMENT if size >= len(part))
            found += self._connection.execute(_with_ids(sql, size), part + part[:1] * (size - len(part))).fetchall()
        return found

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        return self._connection.execute(sql, for_table(sql, _encoded(parameters))).fetchall()

    def column(self, sql: str, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(sql, *parameters)]

    def value(self, sql: str, *parameters: Any) -> Any:
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def notify(self, notification: Notification, subject: str = "") -> None:
        self.notifications[notification, subject] = None


Operation = Callable[[Tx], Result]
"""A read or a write. It must have no other side effect, since a write is run again after a rollback."""


class Batched:
    """A write that is applied together with its neighbours of the same class. An ABC would make `isinstance` slow."""

    __slots__ = ()

    @classmethod
    @abstractmethod
    def apply_all(cls, tx: Tx, writes: Sequence[Self]) -> Sequence[Any]:
        """Applies the writes. Returns for each its result, or the error with which it was refused."""

    def __call__(self, tx: Tx) -> Any:
        if isinstance(result := self.apply_all(tx, [self])[0], Exception):
            raise result
        return result


class Mergeable(Batched):
    """A step's write. It touches only a run that its writer has claimed, so other processes may commit meanwhile."""

    __slots__ = ()

    @property
    @abstractmethod
    def writer(self) -> Hashable:
        """Identifies who is waiting for this write."""


class Table(Generic[Record]):
    def __init__(self, name: str, record: type[Record], *, json_columns: Collection[str] = ()) -> None:
        self._name = name
        self._record = record
        self._columns = tuple(inspect.signature(record).parameters)
        self._listed = ", ".join(self._columns)
        self._json_columns = json_columns
        self._select = f"SELECT {', '.join(f'{name}.{column}' for column in self._columns)} FROM {name} "

    @cached_property
    def _validate(self) -> Callable[[Any], Any]:
        """It is built at the first read, since no process reads every table and each would delay a start."""
        return TypeAdapter(self._record).validator.validate_python

    def select(self, tx: Tx, clause: str, *parameters: Any) -> list[Record]:
        return [self._decode(row) for row in tx.rows(self._select + clause, *parameters)]

    def with_ids(self, tx: Tx, ids: Sequence[int]) -> list[Record]:
        return [self._decode(row) for row in tx.among(self._select + "WHERE id IN ({ids})", ids)]

    def first(self, tx: Tx, clause: str, *parameters: Any) -> Record | None:
        rows = tx.rows(f"{self._select}{clause} LIMIT 1", *parameters)
        return self._decode(rows[0]) if rows else None

    def insert(self, tx: Tx, **values: Any) -> int:
        """Returns the new row's id."""
        sql = f"INSERT INTO {self._name} ({', '.join(values)}) VALUES ({placeholders(values)}) RETURNING id"
        return int(tx.value(sql, *values.values()))

    def insert_all(self, tx: Tx, rows: Sequence[Mapping[str, Any]]) -> list[Record]:
        """Returns the new records in order, with their ids and the values that the schema gives by default."""
        stored = []
        for columns, alike in groupby(rows, tuple):
            sql = f"INSERT INTO {self._name} ({', '.join(columns)}) VALUES {{rows}} RETURNING {self._listed}"
            stored += tx.returning(sql, [_encoded(row.values()) for row in alike])
        return [self._decode(row) for row in stored]

    def update(self, tx: Tx, where: str, *parameters: Any, **values: Any) -> bool:
        changes = " = ?, ".join(values)
        return tx.execute(f"UPDATE {self._name} SET {changes} = ? WHERE {where}", *values.values(), *parameters) > 0

    def update_all(self, tx: Tx, key: tuple[str, ...], changes: Mapping[tuple[Any, ...], dict[str, Any]]) -> int:
        """Gives each row, found by its values in the `key` columns, its own changes. Returns how many were found."""
        found = 0
        for columns, group in groupby(changes.items(), lambda change: tuple(change[1])):
            if len(alike := list(group)) == 1:  # a join would take twice as long
                found += self.update(tx, " = ? AND ".join(key) + " = ?", *alike[0][0], **alike[0][1])
            else:
                rows = [_encoded((*values.values(), *row)) for row, values in alike]
                found += tx.execute_rows(_joined_update(self._name, columns, key), rows)
        return found

    def copy_run(self, tx: Tx, source: int, target: int, *unlisted: str) -> None:
        """Gives one run a copy of another's rows, in order. `unlisted` are the columns that the record type lacks."""
        columns = ", ".join(column for column in (*self._columns, *unlisted) if column != "run_id")
        order = "" if "run_id" in self._columns else "ORDER BY id"
        copied = f"SELECT ?, {columns} FROM {self._name} WHERE run_id = ? {order}"
        tx.execute(f"INSERT INTO {self._name} (run_id, {columns}) {copied}", target, source)

    def _decode(self, row: Sequence[Any]) -> Record:
        values = dict(zip(self._columns, row, strict=True))
        for column in self._json_columns:
            if values[column] is not None:
                values[column] = _from_json(values[column])[0]
        record: Record = self._validate(values)
        return record


def placeholders(values: Collection[Any]) -> str:
    return ", ".join("?" * len(values))


@lru_cache(maxsize=1024)
def _with_rows(sql: str, count: int, width: int) -> str:
    return sql.format(rows=", ".join([f"({placeholders(range(width))})"] * count))


@lru_cache(maxsize=256)
def _with_ids(sql: str, count: int) -> str:
    return sql.format(ids=placeholders(range(count)))


@lru_cache(maxsize=256)
def _joined_update(table: str, columns: tuple[str, ...], key: tuple[str, ...]) -> str:
    """The list begins with a row of nulls, which matches nothing and tells PostgreSQL the type of each column."""
    types = ", ".join(f"(SELECT {column} FROM {table} WHERE 0 = 1)" for column in columns + key)
    pairs = [f"{column} = given.column{number}" for number, column in enumerate(columns + key, start=1)]
    changes, where = ", ".join(pairs[: len(columns)]), " AND ".join(pairs[len(columns) :])
    return f"UPDATE {table} SET {changes} FROM (VALUES ({types}), {{rows}}) AS given WHERE {where}"


def _encoded(values: Iterable[Any]) -> list[Any]:
    return [value if type(value) in _STORED_AS_IS else encode(value) for value in values]


def encode(value: Any) -> Any:
    if type(value) in _STORED_AS_IS:
        return value
    if isinstance(value, str):
        # An undecodable file name in an error message must not make the error impossible to record.
        return value if value.isascii() and "\0" not in value else scrub(value)
    if isinstance(value, (dict, list)):
        return text if (text := _to_json(value)).isascii() else encode(text)
    return encode(value.model_dump()) if isinstance(value, BaseModel) else value


Notifications = list[tuple[Notification, str]]
Committed = tuple[list[Any], Notifications]
"""Each operation's result or exception, and the notifications that they gave."""


class WritingSession(Session, Protocol):
    @property
    def total_changes(self) -> int:
        """A counter that rises with every statement which would need a rollback to undo."""

    def rollback(self) -> None: ...


def apply_together(
    session: WritingSession, operations: Sequence[Operation[Any]], begin: Callable[[], object], *fatal: type[Exception]
) -> Committed:
    """Applies the operations in one transaction, and leaves it open. A `fatal` error fails them all."""
    # A savepoint around each operation would add two statements to every step, for a rare case. Instead, one
    # that fails halfway rolls the transaction back and the others are run again without it.
    groups = _grouped(operations)
    failures: dict[int, Exception] = {}
    while True:
        tx = Tx(session)
        results: dict[int, Any] = dict(failures)
        begin()
        for index, group in enumerate(groups):
            changes = session.total_changes
            try:
                if group[0] not in failures:
                    results.update(zip(group, _apply(tx, [operations[place] for place in group]), strict=True))
            except fatal:
                raise
            except Exception as error:
                if len(group) > 1:  # only the one at fault may fail
                    groups[index : index + 1] = [[place] for place in group]
                elif session.total_changes != changes:
                    failures[group[0]] = error
                else:
                    results[group[0]] = error
                    continue
                session.rollback()
                break
        else:
            return [results[place] for place in range(len(operations))], list(tx.notifications)


def _grouped(operations: Sequence[Operation[Any]]) -> list[list[int]]:
    """Returns the places of the operations, in the groups in which to apply them.

    Among batched neighbours the steps go first, so that a run's last step is stored before its ending.
    """
    groups: list[list[int]] = []
    for is_batched, neighbours in groupby(enumerate(operations), lambda each: isinstance(each[1], Batched)):
        if is_batched:
            by_class: dict[type, list[int]] = {}
            for place, operation in neighbours:
                by_class.setdefault(type(operation), []).append(place)
            groups += [by_class[each] for each in sorted(by_class, key=lambda each: not issubclass(each, Mergeable))]
        else:
            groups += [[place] for place, _ in neighbours]
    return groups


def _apply(tx: Tx, group: list[Any]) -> Sequence[Any]:
    return group[0].apply_all(tx, group) if isinstance(group[0], Batched) else [group[0](tx)]
