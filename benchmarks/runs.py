"""What do steps, actions, batches and replays cost? The runtime alone, on a real database file."""

import argparse
import asyncio
import tempfile
import time
import tracemalloc
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from handrail import Action, App, Run, Runtime
from handrail.storage.sqlite.connection import Connection

CALLS = 1000
REPLAYED = 10_000

app = App()
replay_ended: list[float] = []


async def read(number: int) -> int:
    return number


async def write(action: Action, number: int) -> dict[str, int]:
    return {"id": number}


@app.task("{count} steps")
async def steps(run: Run, count: int) -> None:
    for number in range(count):
        await run.step("read", read, number)


@app.task("{count} actions")
async def actions(run: Run, count: int) -> None:
    for number in range(count):
        await run.act("write", write, number)


@app.task("A batch of {count}")
async def batch(run: Run, count: int) -> None:
    async def send(run: Run, number: int) -> None:
        await run.act("write", write, await run.step("read", read, number))

    await run.each("send", range(count), send)


@app.task("{count} steps, then a wait")
async def parked(run: Run, count: int) -> None:
    await steps(run, count)
    replay_ended.append(time.perf_counter())
    await run.wait_for("go")


@asynccontextmanager
async def fresh_runtime(folder: str | None) -> AsyncIterator[Runtime]:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        async with app.open(Path(scratch) / "bench.db") as runtime:
            yield runtime


async def timed(folder: str | None, task: str, count: int) -> float:
    async with fresh_runtime(folder) as runtime:
        began = time.perf_counter()
        status = await runtime.wait(await runtime.start(task, {"count": count}))
        assert status.state == "completed", status.reason
        return time.perf_counter() - began


async def one_after_another(folder: str | None, task: str) -> None:
    """Every commit is counted, awaited or not. Those of an empty run are taken off."""
    commits, commit = 0, Connection.write

    async def counting(connection: Connection, operations: Sequence[Any]) -> Any:
        nonlocal commits
        commits += 1
        return await commit(connection, operations)

    with patch.object(Connection, "write", counting):
        await timed(folder, task, 0)
        commits = -commits
        seconds = await timed(folder, task, CALLS)
    print(f"{CALLS:,} {task:<20} {commits / CALLS:.2f} commits and {seconds / CALLS * 1000:.2f} ms each")


async def by_batch_size(folder: str | None, count: int) -> None:
    """Memory is traced in a second run, since tracing slows it."""
    seconds = await timed(folder, "batch", count)
    tracemalloc.start()
    await timed(folder, "batch", count)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    each = f"{seconds / count * 1000:.2f} ms and {peak / count / 1000:.1f} kB an item"
    print(f"a batch of {count:<15,} {seconds:.2f} s, peak {peak / 1e6:.1f} MB: {each}")


async def replay(folder: str | None) -> None:
    """From the signal to the task's arrival where it had parked: claiming, reading the log and replaying it."""
    async with fresh_runtime(folder) as runtime:
        run = await runtime.start("parked", {"count": REPLAYED})
        await runtime.wait(run)
        began = time.perf_counter()
        await runtime.signal(run, "go")
        await runtime.wait(run)
    print(f"replay of {REPLAYED:,} steps     {replay_ended[-1] - began:.2f} s")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", help="where the database goes; it should be on a real disk")
    folder = parser.parse_args().folder
    for task in ("steps", "actions"):
        await one_after_another(folder, task)
    for count in (500, 5000):
        await by_batch_size(folder, count)
    await replay(folder)


if __name__ == "__main__":
    asyncio.run(main())
