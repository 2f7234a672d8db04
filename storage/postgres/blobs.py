"""Stored files in the database, where every machine reaches them. The folder is only a cache."""

import hashlib
import os
import time
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import psycopg

from handrail.storage.blobs import Altered, BlobStore
from handrail.storage.postgres.session import Session, unreachable

CACHED_FOR = 7 * 86_400
KEEP = (
    "INSERT INTO files VALUES (%s, %s, %s, %s) ON CONFLICT (sha256, name) DO UPDATE SET stored_at = excluded.stored_at"
)


@dataclass(frozen=True)
class SharedBlobStore(BlobStore):
    conninfo: str = field(repr=False)

    @classmethod
    def in_database(cls, conninfo: str) -> Self:
        cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # a container may have no home
        return cls(Path(cache, "handrail", "files"), conninfo)

    def put(self, name: str, content: bytes) -> str:
        self._run(KEEP, hashlib.sha256(content).hexdigest(), name, content, time.time())
        return self._cache(name, content)

    def read(self, sha256: str, name: str) -> bytes:
        try:
            return super().read(sha256, name)
        except Altered:
            found = self._run("SELECT content FROM files WHERE sha256 = %s AND name = %s", sha256, name)
        if not found or hashlib.sha256(content := bytes(found[0][0])).hexdigest() != sha256:
            raise Altered(Path(sha256, name), "altered" if found else "missing")
        self._cache(name, content)
        return content

    def listed(self) -> list[tuple[str, str]]:
        return self._run("SELECT sha256, name FROM files")

    def sweep(self, in_use: Collection[str], stored_before: float) -> None:
        unused = list({sha256 for sha256, _ in self.listed()}.difference(in_use))
        self._run("DELETE FROM files WHERE sha256 = ANY(%s) AND stored_at < %s", unused, stored_before)

    def trim_cache(self) -> None:
        BlobStore(self.folder).sweep((), time.time() - CACHED_FOR)

    def _cache(self, name: str, content: bytes) -> str:
        cache = BlobStore(self.folder)
        with suppress(OSError):  # `put` meets it again, and words it
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            return cache.put(name, content)
        except Altered as error:
            error.path.unlink(missing_ok=True)
            return cache.put(name, content)

    def _run(self, sql: str, *parameters: Any) -> list[Any]:
        with closing(Session(self.conninfo)) as session:
            try:
                cursor = session.connection.execute(sql, parameters, binary=True)
            except psycopg.Error as error:
                raise unreachable(error) from None
            return cursor.fetchall() if cursor.description else []
