"""The handle that reads and writes are given, and the mapping between rows and records."""

import json
import sqlite3
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from pydantic import BaseModel

Record = TypeVar("Record", bound=BaseModel)
Result = TypeVar("Result")


class Signal(Enum):
    """What a commit can tell the rest of this process. Other processes find out by polling."""

    WAKE = auto()
    STATE = auto()
    NOTICE = auto()
    INBOX = auto()
    OUTBOX = auto()


class Tx:
    """One transaction. It is used on the database's thread, so code that holds it must not touch the event loop."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.signals: dict[tuple[Signal, str], None] = {}

    def execute(self, sql: str, *parameters: Any) -> int:
        """Returns the number of rows changed."""
        return self._connection.execute(sql, [_encode(value) for value in parameters]).rowcount

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        return self._connection.execute(sql, [_encode(value) for value in parameters]).fetchall()

    def column(self, sql: str, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(sql, *parameters)]

    def value(self, sql: str, *parameters: Any) -> Any:
        return next(iter(self.column(sql, *parameters)), None)

    def signal(self, signal: Signal, subject: str = "") -> None:
        self.signals[signal, subject] = None


Operation = Callable[[Tx], Result]
"""A function of the database alone: a write may be run again if another in its commit fails."""


class Table(Generic[Record]):
    def __init__(self, name: str, record: type[Record], *, json_columns: Collection[str] = ()) -> None:
        self._name = name
        self._record = record
        self._columns = tuple(record.model_fields)
        self._json_columns = json_columns
        self._select = f"SELECT {', '.join(f'{name}.{column}' for column in self._columns)} FROM {name} "

    def select(self, tx: Tx, clause: str, *parameters: Any) -> list[Record]:
        return [self._decode(row) for row in tx.rows(self._select + clause, *parameters)]

    def first(self, tx: Tx, clause: str, *parameters: Any) -> Record | None:
        return next(iter(self.select(tx, clause + " LIMIT 1", *parameters)), None)

    def insert(self, tx: Tx, **values: Any) -> int:
        """Returns the new row's id."""
        sql = f"INSERT INTO {self._name} ({', '.join(values)}) VALUES ({placeholders(values)}) RETURNING id"
        return int(tx.value(sql, *values.values()))

    def update(self, tx: Tx, where: str, *parameters: Any, **values: Any) -> bool:
        changes = ", ".join(f"{column} = ?" for column in values)
        return tx.execute(f"UPDATE {self._name} SET {changes} WHERE {where}", *values.values(), *parameters) > 0

    def _decode(self, row: Sequence[Any]) -> Record:
        values = dict(zip(self._columns, row, strict=True))
        for column in self._json_columns:
            if values[column] is not None:
                values[column] = json.loads(values[column])
        return self._record.model_validate(values)


def placeholders(values: Collection[Any]) -> str:
    return ", ".join("?" * len(values))


def _encode(value: Any) -> Any:
    if isinstance(value, BaseModel):
        value = value.model_dump()
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False, default=BaseModel.model_dump)
    if isinstance(value, str) and not value.isascii():
        # An undecodable file name in an error message must not make the error impossible to record.
        return value.encode(errors="replace").decode()
    return value
