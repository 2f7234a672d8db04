import asyncio
from contextlib import asynccontextmanager
from functools import cache

from handrail.runtime.app import App, tasks_of


async def kinds(runtime, run):
    return [event.kind async for event in runtime.history(run)]


async def answered(runtime, run, value="ok", **options):
    await runtime.answer(run, value, **options)
    return await runtime.wait(run)


@asynccontextmanager
async def time_flying(clock):
    """Every pause that is kept in memory ends as soon as it begins."""

    async def fly():
        while True:
            await clock.skip()
            await asyncio.sleep(0)

    flying = asyncio.create_task(fly())
    try:
        yield
    finally:
        flying.cancel()


@cache
def tasks_named(*names):
    """Tasks that take a text and a number, for code that only reads commands."""
    app = App()
    for name in names:

        async def task(run, target: str, count: int = 1): ...

        task.__name__ = name
        app.task(name)(task)
    return tasks_of(app)
