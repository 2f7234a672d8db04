from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager

from engines import Engine, add_one
from handrail import App, Run

app = App()


@app.task("Count to {steps}")
async def counting(run: Run, steps: int) -> int:
    number = 0
    for _ in range(steps):
        number = await run.step("add", add_one, number)
    return number


@asynccontextmanager
async def opened(database: str) -> AsyncIterator[Engine]:
    async with app.open(database) as runtime:

        async def result(run: str) -> int:
            return (await runtime.wait(run)).result

        async def start(steps: int) -> tuple[str, Awaitable[int]]:
            run = await runtime.start("counting", {"steps": steps})
            return run, result(run)

        yield Engine(start, runtime.status)
