"""No runtime at all: an event and an update a step, with the steps of all runs committed together."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from itertools import count

import aiosqlite

from engines import Engine, add_one

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE runs (id INTEGER PRIMARY KEY, number INTEGER);
CREATE TABLE events (id INTEGER PRIMARY KEY, run INTEGER, number INTEGER);
"""


@asynccontextmanager
async def opened(database: str) -> AsyncIterator[Engine]:
    pending: asyncio.Queue[tuple[int, int, asyncio.Future[None]]] = asyncio.Queue()
    ids = count(1)

    async def commit_all() -> None:
        while writes := [await pending.get(), *(pending.get_nowait() for _ in range(pending.qsize()))]:
            rows = [write[:2] for write in writes]
            await writer.executemany("INSERT INTO events (run, number) VALUES (?, ?)", rows)
            await writer.executemany("INSERT INTO runs VALUES (?, ?) ON CONFLICT DO UPDATE SET number = ?2", rows)
            await writer.commit()
            for *_, durable in writes:
                durable.set_result(None)

    async def result(run: int, steps: int) -> int:
        number = 0
        for _ in range(steps):
            number, durable = await add_one(number), asyncio.get_running_loop().create_future()
            pending.put_nowait((run, number, durable))
            await durable
        return number

    async def start(steps: int) -> tuple[str, Awaitable[int]]:
        run = next(ids)
        return str(run), result(run, steps)

    async with aiosqlite.connect(database) as writer, aiosqlite.connect(database) as reader:
        await writer.executescript(SCHEMA)
        committing = asyncio.create_task(commit_all())
        yield Engine(start, lambda run: reader.execute_fetchall("SELECT * FROM runs WHERE id = ?", [run]))
        committing.cancel()
