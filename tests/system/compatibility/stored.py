"""What the script that stores a database and the test that opens it agree on."""

import shutil
import sqlite3
from contextlib import asynccontextmanager, closing
from itertools import count
from pathlib import Path
from unittest.mock import patch

from handrail import Runtime
from handrail.adapters.telegram.platform import Telegram
from handrail.runtime.app import tasks_of
from handrail.runtime.roles import Unrestricted
from handrail.storage import migrations
from handrail.storage.blobs import BlobStore
from handrail.storage.database import database_at
from handrail.storage.store import Store
from handrail.storage.transaction import Tx
from handrail.testing import Chat, ManualClock

DATABASE, WORLD = "handrail.sqlite", "world.json"
GRANTED = "telegram:2"
"""Was given the role `finance` in chat."""

STATES = {
    "completed": ("completed", []),
    "closed": ("closed", []),
    "review": ("waiting", ["review"]),
    "question": ("waiting", ["input"]),
    "signal": ("waiting", ["signal"]),
    "timer": ("waiting", ["timer"]),
    "holder": ("waiting", ["signal"]),
    "resource": ("waiting", ["resource"]),
    "retry": ("waiting", ["retry"]),
    "blocked": ("blocked", []),
    "failed": ("failed", []),
    "stopped": ("stopped", []),
    "held": ("held", []),
    "running": ("running", []),
    "stopping": ("stopping", []),
    "queued": ("queued", []),
}
"""How the run of each case is left, and what it waits for."""


class ChatOn(Chat):
    """On a given database, with the clock at `now`."""

    def __init__(self, database, app, now):
        super().__init__(app)
        self._given, self.clock = database, ManualClock(now)
        self._ids = count(int(now))  # or its messages would be taken for repeats of the stored ones
        self._settings.telegram = Telegram(token="unused")  # only so that `grant` takes its ids; nothing connects

    async def _start(self):
        self._database = self._given
        await super()._start()


def restore(folder, scratch, database):
    """Returns a copy of the folder's database, still in its own format. It is on PostgreSQL if `database` is."""
    copy = shutil.copytree(folder, scratch / "copy") / DATABASE
    if isinstance(database, Path):
        return copy
    from handrail.storage.postgres.importer import move_in

    with closing(sqlite3.connect(copy)) as source:
        [(applied,)], files = source.execute("PRAGMA user_version"), BlobStore.beside(copy)
        with patch.object(migrations, "scripts", return_value=migrations.scripts()[:applied]):
            move_in(database_at(database), files, files.listed(), Tx(source))
    return database


@asynccontextmanager
async def at_rest(database, app, clock):
    """A runtime that advances nothing."""
    async with Store.open(database) as store:
        yield Runtime(store, clock, tasks_of(app), Unrestricted())


async def standing(runtime, runs):
    statuses = {case: await runtime.status(run) for case, run in runs.items()}
    return {case: (status.state, [wait.kind for wait in status.waiting_for]) for case, status in statuses.items()}
