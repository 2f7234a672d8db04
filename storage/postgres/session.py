"""One blocking connection to PostgreSQL, which accepts the same SQL as SQLite."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any, NamedTuple

import psycopg
from psycopg.adapt import Transformer
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from handrail.storage.errors import StorageError, Unreachable
from handrail.storage.transaction import Operation, Result, Tx
from handrail.text import scrub

MOST_PREPARED = 1000
_UNLESS_GIVEN = {
    "application_name": "handrail",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "tcp_user_timeout": 15_000,
}
# Every query is written for an index, and its plan is kept from when the table may have been empty.
_SET_UP = b"""
    SET enable_seqscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan; SET lock_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""
_TROUBLE = (b"08", b"25", b"40", b"53", b"55", b"57", b"58", b"XX", b"42501")
"""The SQLSTATE prefixes that mean trouble with the server, as opposed to a faulty statement."""


class Failed(StorageError):
    """The server refused a statement for a reason of its own, such as a full disk or a lock timeout."""


class PgCursor(NamedTuple):
    rowcount: int
    rows: list[Any]

    def fetchall(self) -> list[Any]:
        return self.rows


def with_defaults(url: str) -> str:
    return make_conninfo(**_UNLESS_GIVEN | conninfo_to_dict(url) | {"client_encoding": "UTF8"})  # type: ignore[arg-type]


def unreachable(error: object) -> Unreachable:
    return Unreachable(f"PostgreSQL does not answer: {str(error).strip().splitlines()[0].rstrip('.')}.")


class Session:
    """Sends parameters as untyped text straight to libpq, which costs a third as much as a psycopg cursor."""

    def __init__(self, conninfo: str) -> None:
        try:
            self.connection = psycopg.connect(conninfo, autocommit=True)
        except psycopg.Error as error:
            raise unreachable(error) from None
        self.total_changes = 0
        self._libpq = self.connection.pgconn
        self._rows = Transformer(self.connection)
        self._prepared: dict[str, bytes] = {}
        self.script(_SET_UP)

    @property
    def is_lost(self) -> bool:
        return self.connection.closed

    def close(self) -> None:
        self.connection.close()

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> PgCursor:
        name = self._prepared.get(sql) or self._prepare(sql)
        return self._outcome(self._call(self._libpq.exec_prepared, name, [_as_text(value) for value in parameters]))

    def script(self, statements: bytes) -> PgCursor:
        """Runs several statements in one round trip, and returns the result of the last."""
        return self._outcome(self._call(self._libpq.exec_, statements))

    def rollback(self) -> None:
        self.script(b"ROLLBACK")

    def read(self, operation: Operation[Result]) -> Result:
        self.script(b"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        try:
            return operation(Tx(self))
        finally:
            with suppress(StorageError):
                self.rollback()

    @contextmanager
    def transaction(self) -> Iterator[Tx]:
        self.script(b"BEGIN")
        try:
            yield Tx(self)
            self.script(b"COMMIT")
        except BaseException:
            with suppress(StorageError):
                self.rollback()
            raise

    def _prepare(self, sql: str) -> bytes:
        if len(self._prepared) >= MOST_PREPARED:
            self.script(b"DEALLOCATE ALL")
            self._prepared.clear()
        name, numbers = b"s%d" % len(self._prepared), count(1)
        self._call(self._libpq.prepare, name, re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode())
        self._prepared[sql] = name
        return name

    def _call(self, function: Any, *arguments: Any) -> PGresult:
        try:
            result: PGresult = function(*arguments)
        except psycopg.Error as error:
            raise unreachable(error) from None
        if result.status != ExecStatus.FATAL_ERROR:
            return result
        self.total_changes += 1  # nothing more can be done in this transaction
        # Only the first line is kept, since the detail may quote a row.
        state, message = result.error_field(DiagnosticField.SQLSTATE), result.get_error_message().splitlines()[0]
        if self.is_lost or not state:
            self.close()
            raise unreachable(message)
        raise Failed(f"The database failed: {message}.") if state.startswith(_TROUBLE) else psycopg.DataError(message)

    def _outcome(self, result: PGresult) -> PgCursor:
        changed = 0 if (result.command_status or b"").startswith(b"SELECT") else result.command_tuples or 0
        self.total_changes += changed
        if not result.ntuples:
            return PgCursor(changed, [])
        self._rows.set_pgresult(result)
        return PgCursor(changed, self._rows.load_rows(0, result.ntuples, tuple))


def _as_text(value: Any) -> bytes | None:
    if value is None:
        return None
    if isinstance(value, str):
        return (value if value.isascii() and "\0" not in value else scrub(value)).encode()
    return b"%r" % value if isinstance(value, float) else b"%d" % value
