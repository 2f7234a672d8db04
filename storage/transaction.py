"""The handle that reads and writes are given, the mapping of rows to records, and several writes in one commit."""

import inspect
import json
import sqlite3
from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Sequence
from enum import Enum, auto
from itertools import chain, groupby
from typing import Any, Generic, Protocol, Self, TypeVar

from pydantic import BaseModel, TypeAdapter

from handrail.storage.secrets import for_table
from handrail.text import scrub

Record = TypeVar("Record")
Result = TypeVar("Result")

ROWS_A_STATEMENT = 32
_to_json = json.JSONEncoder(ensure_ascii=False, default=BaseModel.model_dump).encode
_STORED_AS_IS = {int, float, type(None)}


class Notification(Enum):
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


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


class Session(Protocol):
    def execute(self, sql: str, parameters: Sequence[Any], /) -> Cursor:
        """`?` stands for each parameter."""


class Tx:
    """One transaction. It may be used on the database's thread, so code that holds it must not touch the event loop."""

    def __init__(self, connection: Session) -> None:
        self._connection = connection
        self.notifications: dict[tuple[Notification, str], None] = {}

    @property
    def is_sqlite(self) -> bool:
        """Only full-text search needs other SQL on each database."""
        return isinstance(self._connection, sqlite3.Connection) or hasattr(self._connection, "is_sqlite")

    def execute(self, sql: str, *parameters: Any) -> int:
        """Returns the number of rows changed."""
        return self._connection.execute(sql, for_table(sql, _encoded(parameters))).rowcount

    def execute_rows(self, sql: str, rows: Sequence[Sequence[Any]]) -> int:
        """`{rows}` in `sql` stands for a VALUES list, and the rows are already encoded.

        `executemany` would have to win back the interpreter's lock for every row.
        """
        changed = 0
        for start in range(0, len(rows), ROWS_A_STATEMENT):
            chunk = rows[start : start + ROWS_A_STATEMENT]
            values = ", ".join([f"({placeholders(chunk[0])})"] * len(chunk))
            parameters = for_table(sql, list(chain.from_iterable(chunk)))
            changed += self._connection.execute(sql.format(rows=values), parameters).rowcount
        return changed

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


class Mergeable:
    """A write that is applied together with its neighbours of the same class. An ABC would make `isinstance` slow.

    It touches only the rows of a run that its writer has claimed, so other processes may commit theirs meanwhile.
    """

    __slots__ = ()

    @property
    @abstractmethod
    def writer(self) -> Hashable:
        """Identifies who is waiting for this write."""

    @classmethod
    @abstractmethod
    def apply_all(cls, tx: Tx, writes: Sequence[Self]) -> list[Exception | None]:
        """Applies the writes. Returns for each the error with which it was refused, or None."""

    def __call__(self, tx: Tx) -> None:
        if refusal := self.apply_all(tx, [self])[0]:
            raise refusal


class Table(Generic[Record]):
    def __init__(self, name: str, record: type[Record], *, json_columns: Collection[str] = ()) -> None:
        self._name = name
        self._validate = TypeAdapter(record).validator.validate_python
        self._columns = tuple(inspect.signature(record).parameters)
        self._json_columns = json_columns
        self._select = f"SELECT {', '.join(f'{name}.{column}' for column in self._columns)} FROM {name} "

    def select(self, tx: Tx, clause: str, *parameters: Any) -> list[Record]:
        return [self._decode(row) for row in tx.rows(self._select + clause, *parameters)]

    def first(self, tx: Tx, clause: str, *parameters: Any) -> Record | None:
        rows = tx.rows(f"{self._select}{clause} LIMIT 1", *parameters)
        return self._decode(rows[0]) if rows else None

    def insert(self, tx: Tx, **values: Any) -> int:
        """Returns the new row's id."""
        sql = f"INSERT INTO {self._name} ({', '.join(values)}) VALUES ({placeholders(values)}) RETURNING id"
        return int(tx.value(sql, *values.values()))

    def update(self, tx: Tx, where: str, *parameters: Any, **values: Any) -> bool:
        changes = ", ".join(f"{column} = ?" for column in values)
        return tx.execute(f"UPDATE {self._name} SET {changes} WHERE {where}", *values.values(), *parameters) > 0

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
                values[column] = json.loads(values[column])
        record: Record = self._validate(values)
        return record


def placeholders(values: Collection[Any]) -> str:
    return ", ".join("?" * len(values))


def _encoded(values: Sequence[Any]) -> list[Any]:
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
    groups = [
        list(group) for _, group in groupby(operations, lambda op: type(op) if isinstance(op, Mergeable) else object())
    ]
    failures: dict[int, Exception] = {}
    while True:
        tx = Tx(session)
        results: list[Any] = []
        begin()
        for index, group in enumerate(groups):
            changes = session.total_changes
            try:
                results += [failures[index]] * len(group) if index in failures else _apply(tx, group)
            except fatal:
                raise
            except Exception as error:
                results += [error] * len(group)
                if session.total_changes != changes:
                    failures[index] = error
                    session.rollback()
                    break
        else:
            return results, list(tx.notifications)


def _apply(tx: Tx, group: list[Any]) -> list[Any]:
    return group[0].apply_all(tx, group) if isinstance(group[0], Mergeable) else [group[0](tx)]
