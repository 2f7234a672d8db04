"""Copies a SQLite database into an empty PostgreSQL one, in one transaction that is checked before it commits."""

import hashlib
import time
from itertools import chain, zip_longest

from handrail.storage import export
from handrail.storage.blobs import BlobStore
from handrail.storage.errors import StorageError
from handrail.storage.postgres import schema
from handrail.storage.postgres.blobs import KEEP
from handrail.storage.postgres.database import Postgres
from handrail.storage.postgres.locks import key_of
from handrail.storage.postgres.session import Session
from handrail.storage.transaction import Tx
from handrail.text import scrub


def move_in(target: Postgres, blobs: BlobStore, files: list[tuple[str, str]], source: Tx) -> int:
    """Returns the number of rows copied. Raises `Altered` for a file that is not as it was saved."""
    with target.session() as session:
        schema.migrate(session)
        with session.transaction() as tx:
            tx.rows("SELECT pg_advisory_xact_lock(?)", key_of("writing"))
            for name in ("files", *(table.name for table in export.layouts())):
                if tx.rows(f"SELECT 1 FROM {name} LIMIT 1"):
                    raise StorageError(f"it is not empty (see its table {name}), so nothing was copied. Make a new one")
            count = export.copy(source, tx)
            for table in export.layouts():
                _compare(table, source, tx)
            _carry_ids_on(source, tx)
            for sha256, name in files:
                _move_file(session, sha256, name, blobs.read(sha256, name))
    return count


def _compare(table: export.Layout, source: Tx, target: Tx) -> None:
    for ours, theirs in zip_longest(*(chain.from_iterable(export.pages(tx, table)) for tx in (source, target))):
        if tuple(scrub(value) if isinstance(value, str) else value for value in ours or ()) != theirs:
            raise StorageError(f"its table {table.name} did not read back as it was written, so nothing was copied")


def _carry_ids_on(source: Tx, target: Tx) -> None:
    given_out = dict(source.rows("SELECT name, seq FROM sqlite_sequence"))
    numbered = "SELECT table_name FROM information_schema.columns WHERE table_schema = current_schema() AND is_identity"
    for name in target.column(f"{numbered} = 'YES'"):
        if last := max(given_out.get(name, 0), target.value(f"SELECT max(id) FROM {name}") or 0):
            target.rows("SELECT setval(pg_get_serial_sequence(?, 'id'), ?)", name, last)


def _move_file(session: Session, sha256: str, name: str, content: bytes) -> None:
    [(stored,)] = session.connection.execute(f"{KEEP} RETURNING sha256(content)", (sha256, name, content, time.time()))
    if stored != hashlib.sha256(content).digest():
        raise StorageError(f"the file {name} did not read back as it was written, so nothing was copied")
