"""The runtime inside another program, with that program's clock and event loop."""

import asyncio
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest


class PlainClock:
    """All that the manual asks for."""

    failures = 0

    def now(self):
        return time.time()

    async def sleep(self, seconds):
        if self.failures:
            self.failures -= 1
            raise ValueError("the clock is broken")
        await asyncio.sleep(seconds)


async def test_a_clock_needs_only_now_and_sleep(app, database, shop):
    @app.task("Refund")
    async def refund(run):
        await run.sleep("grace", 0.01)
        return await run.act("pay", shop.pay, 40)

    async with app.open(database, clock=PlainClock()) as runtime:
        assert (await until_ended(runtime, await runtime.start("refund"))).result == {"id": "RF-1"}


@pytest.mark.slow
async def test_a_dispatcher_that_dies_is_logged_and_started_again(app, database, caplog):
    @app.task("Wait")
    async def task(run):
        await run.wait_for("go", expires=3600)

    @app.task("Nothing")
    async def nothing(run):
        pass

    async with app.open(database, clock=(clock := PlainClock())) as runtime:
        await runtime.wait(await runtime.start("task"))
        clock.failures = 1
        while clock.failures:  # only the dispatcher sleeps on the clock, and a queued run wakes it
            await runtime.wait(await runtime.start("nothing", request_id=str(time.monotonic_ns())))
        await runtime.signal("R1", "go")
        assert (await runtime.wait("R1")).state == "completed"
    assert "died, and is started again: ValueError: the clock is broken" in caplog.text


async def until_ended(runtime, run):
    while not (status := await runtime.wait(run)).state.final:
        pass
    return status


@pytest.mark.parametrize("runtimes", [1, 2])
async def test_the_hosts_event_loop_is_left_as_it_was(app, tmp_path, runtimes):
    @app.task("Work")
    async def task(run):
        return await asyncio.gather(run.step("work", sum, [1, 2]), asyncio.to_thread(sum, [3]))

    def factory(loop, coroutine, **options):
        made.append(coroutine)
        return asyncio.Task(coroutine, loop=loop, **options)

    loop, made = asyncio.get_running_loop(), []
    loop.set_default_executor(ThreadPoolExecutor(thread_name_prefix="host"))
    loop.set_task_factory(factory)
    before = (set(vars(loop)), sys.get_coroutine_origin_tracking_depth())
    openings = [app.open(tmp_path / f"{number}.db") for number in range(runtimes)]
    opened = [await opening.__aenter__() for opening in openings]
    for opening, runtime in zip(openings, opened, strict=True):  # the first to open is the first to close
        assert (await runtime.wait(await runtime.start("task"))).result == [3, 3]
        thread = await asyncio.create_task(own := asyncio.to_thread(threading.current_thread))
        assert (thread.name[:4], made[-1]) == ("host", own)
        await opening.__aexit__(None, None, None)
    assert (await asyncio.to_thread(threading.current_thread)).name.startswith("host")
    assert (set(vars(loop)), sys.get_coroutine_origin_tracking_depth()) == before
    assert loop.get_task_factory() is factory
