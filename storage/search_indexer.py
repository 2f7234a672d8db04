"""Decides when the search index catches up. That is a write of its own, so no fault in it can undo a receipt."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from handrail.storage.errors import StorageError
from handrail.storage.tables import search_index
from handrail.storage.transaction import Operation

log = logging.getLogger(__name__)

INDEX_EVERY = 128
"""The search index catches up after this many writes and notifications. Steps do not count."""
INDEX_RUNNING_AFTER = 1.0
"""Running runs are indexed this many seconds later than others, since a quick run would otherwise be indexed twice."""
INDEXED_AT_OPENING = 1000


class SearchIndexer:
    def __init__(self, write: Callable[[Operation[bool]], asyncio.Future[bool]]) -> None:
        self._write = write
        self._changes = 0
        self._later: asyncio.TimerHandle | None = None
        self._is_closed = False

    async def index_backlog(self) -> None:
        """Indexes what a migration has left, or processes that each ended after a few writes."""
        log.info("Indexing runs for search")
        try:
            while await self._write(partial(search_index.catch_up, most=INDEXED_AT_OPENING)):
                pass
        except StorageError as error:  # on a full disk, the records can still be read
            log.error("Runs could not be indexed for search: %s", error)

    def note(self, changes: int) -> None:
        self._changes += changes
        if self._changes >= INDEX_EVERY and not self._is_closed:
            self._changes = 0
            self._index(with_running=False)
            self._later = self._later or asyncio.get_running_loop().call_later(INDEX_RUNNING_AFTER, self._index_all)

    def close(self) -> None:
        self._is_closed = True
        if self._later:
            self._later.cancel()

    def _index_all(self) -> None:
        self._later = None
        self._index(with_running=True)

    def _index(self, *, with_running: bool) -> None:
        def go_on(indexing: asyncio.Future[bool]) -> None:
            if error := indexing.exception():
                log.error("Runs could not be indexed for search: %s", error)
            elif indexing.result() and not self._is_closed:
                self._index(with_running=with_running)

        self._write(partial(search_index.catch_up, with_running=with_running)).add_done_callback(go_on)
