import sqlite3
from contextlib import asynccontextmanager, closing
from typing import Any
from unittest.mock import patch

import aiohttp

from handrail import App, Run
from handrail.bot.delivery.pacing import Pacer
from handrail.testing import ManualClock
from tests.bot.conftest import Chat
from tests.fakes.telegram import FakeTelegram
from tests.scripts.conftest import Client

app = App()


@app.task("Keep {text}")
async def keep(run: Run, text: str = "", count: int = 0, share: float = 0, data: Any = None) -> Any:
    return await run.wait_for("go")


@asynccontextmanager
async def served(database):
    clock = ManualClock()
    # The clock stands still, so a chat's budget of posts would never refill.
    with patch.object(Pacer, "delay", lambda *_, **__: 0):
        async with FakeTelegram(now=clock.now, rate_limits=False) as fake, aiohttp.ClientSession() as session:
            chat = Chat(fake, app, database, clock)
            try:
                yield Client(chat, session)
            finally:
                await chat.stop()


def watching(database):
    return closing(sqlite3.connect(database))


def commits(connection):
    """It moves whenever another connection changes the file."""
    return connection.execute("PRAGMA data_version").fetchone()
