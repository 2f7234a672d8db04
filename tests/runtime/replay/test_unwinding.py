"""A loop that catches everything ends with its execution, and the run still goes on as it should."""

# ruff: noqa: E722, B012

import asyncio
import gc
import subprocess
import sys
import weakref
from contextlib import AsyncExitStack, suppress

import pytest

from handrail.runtime.replay import execution
from tests.support.gate import Gate

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")


async def poll(run, is_ready):
    await run.sleep("pause", 60)
    return await run.step("ready", is_ready)


async def bare_except(run, is_ready):
    while True:
        try:
            if await poll(run, is_ready):
                return
        except:
            pass


async def suppressed(run, is_ready):
    is_done = False
    while not is_done:
        with suppress(BaseException):
            is_done = await poll(run, is_ready)


async def finally_continue(run, is_ready):
    for _ in range(10**9):
        is_done = False
        try:
            is_done = await poll(run, is_ready)
        finally:
            if not is_done:
                continue
        return


async def handler_that_waits(run, is_ready):
    while True:
        try:
            if await poll(run, is_ready):
                return
        except BaseException:
            await asyncio.sleep(0.001)


async def handler_that_calls(run, is_ready):
    while True:
        try:
            if await poll(run, is_ready):
                return
        except BaseException:
            with suppress(BaseException):
                await run.say("That went wrong")


async def each_try_in_a_branch(run, is_ready):
    while True:
        with suppress(BaseException):
            if await asyncio.wait_for(poll(run, is_ready), 600):
                return


async def in_a_generator(run, is_ready):
    async def answers():
        while True:
            is_done = False
            with suppress(BaseException):
                is_done = await poll(run, is_ready)
            if is_done:
                yield

    await anext(answers())


async def in_branches(run, is_ready):
    await asyncio.gather(bare_except(run, is_ready), run.sleep("beside", 60))


async def nested_loops(run, is_ready):
    while True:
        try:
            return await bare_except(run, is_ready)
        except:
            pass


async def nested_in_one_function(run, is_ready):
    while True:
        with suppress(BaseException):
            while True:
                with suppress(BaseException):
                    if await poll(run, is_ready):
                        return


LOOPS = [
    *(bare_except, suppressed, finally_continue, handler_that_waits, handler_that_calls, each_try_in_a_branch),
    *(in_a_generator, in_branches, nested_loops, nested_in_one_function),
]


class Local:
    pass


@pytest.fixture
def alive():
    """Holds one object for each execution whose variables are still in memory."""
    return weakref.WeakSet()


@pytest.mark.parametrize("loop", LOOPS)
async def test_a_parked_run_is_idle_and_wakes(app, runtime, finish, clock, alive, loop, caplog):
    answers = [False, True]

    @app.task("Poll")
    async def task(run):
        alive.add(local := Local())
        await loop(run, lambda: answers.pop(0))
        return bool(local)

    status = await finish(task)
    for _ in range(2):
        gc.collect()
        assert (status.state, len(alive)) == ("waiting", 0)
        clock.advance(60)
        status = await runtime.wait("R1")
    assert (status.state, answers, caplog.text) == ("completed", [], "")


@pytest.mark.parametrize("loop", LOOPS)
async def test_a_stop_ends_it(app, runtime, alive, loop):
    gate = Gate()

    @app.task("Poll")
    async def task(run):
        alive.add(local := Local())
        await asyncio.gather(run.step("work", gate), loop(run, bool))
        return bool(local)

    before = asyncio.all_tasks()
    await runtime.start("task")
    await gate.reached.wait()
    await runtime.stop("R1")
    assert (await runtime.wait("R1")).state == "stopped"
    assert not [task for task in asyncio.all_tasks() - before if type(task).__name__ == "Branch"]


async def test_the_blocks_around_the_loop_are_left_in_the_usual_way(app, finish):
    lock, closed = asyncio.Lock(), []

    @app.task("Poll")
    async def task(run):
        try:
            async with lock:
                await bare_except(run, bool)
        finally:
            for name in "ab":
                await asyncio.sleep(0)
                closed.append(name)

    assert ((await finish(task)).state, lock.locked(), closed) == ("waiting", False, ["a", "b"])


async def test_a_loop_in_the_background_ends_with_the_task(app, finish):
    started = []

    @app.task("Poll")
    async def task(run):
        started.append(asyncio.create_task(bare_except(run, bool)))
        await run.step("work", str)

    assert (await finish(task)).state == "completed"
    await asyncio.wait(started)


async def test_a_stop_waits_for_a_branch_that_makes_no_call_and_then_ends_it(app, runtime, monkeypatch):
    monkeypatch.setattr(execution, "WIND_DOWN_SECONDS", 0)
    gate, started = Gate(), []

    async def watch(run):
        while True:
            with suppress(BaseException):
                await asyncio.Event().wait()

    async def shared_client():
        await asyncio.Event().wait()

    @app.task("Work")
    async def task(run):
        started.extend(map(asyncio.create_task, [watch(run), shared_client()]))
        await run.step("work", gate)

    await runtime.start("task")
    await gate.reached.wait()
    await runtime.stop("R1")
    assert ((await runtime.wait("R1")).state, [each.done() for each in started]) == ("stopped", [True, False])
    started[1].cancel()


PROGRAM = """
import asyncio
from handrail import App

app = App()

@app.task("Poll")
async def task(run):
    while True:
        try:
            while True:
                try: await run.sleep("pause", 60)
                except: pass
        except:
            pass

async def main():
    async with app.open("handrail.db") as runtime:
        print((await runtime.wait(await runtime.start("task"))).state)

asyncio.run(main())
"""


@pytest.mark.slow
def test_the_process_exits(tmp_path):
    ended = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "waiting\n", "")


async def in_an_exit_stack(run, lock):
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(lock)
        for _ in range(5):
            stack.push_async_callback(run.step, "tidy", asyncio.sleep, 0)
        await run.ask("go", "Go on?")


async def in_a_loop(run, lock):
    await lock.acquire()
    try:
        await run.ask("go", "Go on?")
    finally:
        for _ in range(5):
            with suppress(BaseException):
                await run.step("tidy", asyncio.sleep, 0)
        lock.release()


async def in_an_endless_loop(run, lock):
    async with lock:
        try:
            await run.ask("go", "Go on?")
        finally:
            while True:
                with suppress(BaseException):
                    await run.step("tidy", asyncio.sleep, 0)


@pytest.mark.parametrize("tidy", [in_an_exit_stack, in_a_loop, in_an_endless_loop])
async def test_code_that_tidies_up_with_calls_still_releases_its_lock(app, finish, tidy):
    lock = asyncio.Lock()

    @app.task("Deploy")
    async def deploy(run):
        await tidy(run, lock)

    assert ((await finish(deploy)).state, lock.locked()) == ("waiting", False)
