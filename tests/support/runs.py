import asyncio
from contextlib import asynccontextmanager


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
