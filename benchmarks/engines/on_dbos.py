import sqlite3
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, closing

from dbos import DBOS

from engines import Engine, add_one

add = DBOS.step()(add_one)


@DBOS.workflow()
async def counting(steps: int) -> int:
    number = 0
    for _ in range(steps):
        number = await add(number)
    return number


async def start(steps: int) -> tuple[str, Awaitable[int]]:
    handle = await DBOS.start_workflow_async(counting, steps)
    return handle.workflow_id, handle.get_result()


@asynccontextmanager
async def opened(database: str) -> AsyncIterator[Engine]:
    if "://" not in database:
        with closing(sqlite3.connect(database)) as connection:  # by itself it would use the slower rollback journal
            connection.execute("PRAGMA journal_mode = WAL")
            assert connection.execute("PRAGMA synchronous").fetchone() == (2,), "SQLite's default here is not FULL"
        database = f"sqlite:///{database}"
    DBOS(config={"name": "bench", "system_database_url": database, "log_level": "ERROR", "enable_otlp": False})
    DBOS.launch()
    try:
        yield Engine(start, DBOS.get_workflow_status_async)
    finally:
        DBOS.destroy()
