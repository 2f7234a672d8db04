import sqlite3
from contextlib import asynccontextmanager, closing, contextmanager
from typing import Any
from unittest.mock import patch

import aiohttp
import psycopg

from handrail import App, Run
from handrail.bot.delivery.rate_limit import RateLimiter
from handrail.testing import ManualClock
from tests.support.api import Client
from tests.support.chats import Chat
from tests.support.fakes.telegram import FakeTelegram

app = App()


@app.task("Keep {text}")
async def keep(run: Run, text: str = "", count: int = 0, share: float = 0, data: Any = None) -> Any:
    return await run.wait_for("go")


@asynccontextmanager
async def served(database):
    clock = ManualClock()
    # The clock stands still, so a chat's budget of posts would never refill.
    with patch.object(RateLimiter, "delay", lambda *_, **__: 0):
        async with FakeTelegram(now=clock.now, rate_limits=False) as fake, aiohttp.ClientSession() as session:
            chat = Chat(fake, app, database, clock)
            try:
                yield Client(chat, session)
            finally:
                await chat.stop()


@contextmanager
def watching(database):
    """Gives what reads a count that moves with every commit."""
    if str(database).startswith("postgresql"):
        with psycopg.connect(database, autocommit=True) as connection:
            yield lambda: connection.execute("SELECT sum(commits) FROM writers").fetchone()
    else:
        with closing(sqlite3.connect(database)) as connection:
            yield lambda: connection.execute("PRAGMA data_version").fetchone()
