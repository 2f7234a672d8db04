"""A step must behave alike whether it runs in the task's only branch, or in an asyncio task of its own."""

import asyncio
from contextlib import suppress
from contextvars import ContextVar

import pytest

from handrail import StepFailed
from tests.support.gate import Gate
from tests.support.runs import time_flying

tenant = ContextVar("tenant", default="nobody")


@pytest.fixture(params=["alone", "beside another branch"])
def task(app, request):
    def declare(body):
        @app.task("Work")
        async def work(run):
            other = asyncio.create_task(asyncio.Event().wait()) if request.param != "alone" else None
            try:
                return await body(run)
            finally:
                if other:
                    other.cancel()

        return work

    return declare


async def test_only_a_lone_async_step_shares_the_tasks_asyncio_task(app, finish):
    @app.task("Where")
    async def where(run):
        root = asyncio.current_task()

        async def is_in_root():
            return asyncio.current_task() is root

        alone = await run.step("alone", is_in_root)
        return [alone, *await asyncio.gather(run.step("one", is_in_root), run.step("two", is_in_root))]

    assert (await finish(where)).result == [True, False, False]


async def test_a_step_reads_the_tasks_context_variables_and_cannot_change_them(task, finish):
    async def switch():
        was = tenant.get()
        tenant.set("the step's")
        await asyncio.sleep(0)
        return [was, tenant.get()]

    @task
    async def work(run):
        tenant.set("the task's")
        return [*await run.step("switch", switch), tenant.get()]

    assert (await finish(work)).result == ["the task's", "the step's", "the task's"]


async def test_a_steps_own_timeout_is_its_own_affair(task, finish):
    async def give_up():
        with suppress(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.Event().wait()
        return "gave up"

    @task
    async def work(run):
        return [await run.step("first", give_up), await run.step("second", give_up)]

    assert (await finish(work)).result == ["gave up", "gave up"]


async def test_a_steps_timeout_that_a_shared_client_ends_is_retried(task, runtime, clock):
    limits, gate = [], Gate()

    async def request():
        async with asyncio.timeout(None) as limit:
            limits.append(limit)
            return await gate("answered")

    @task
    async def work(run):
        return await run.step("request", request)

    run = await runtime.start("work")
    await gate.reached.wait()
    limits[0].reschedule(0)
    async with time_flying(clock):
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        gate.open()
        status = await runtime.wait(run)
    assert (status.result, gate.calls) == ("answered", 2)


async def test_a_task_group_that_fails_in_a_step_fails_that_step(task, finish):
    async def fail():
        raise KeyError("no such order")

    async def in_a_group():
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())

    @task
    async def work(run):
        with pytest.raises(StepFailed):
            await run.step("group", in_a_group)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0):
                await run.step("endless", Gate())
        return await run.step("after", asyncio.sleep, 0, "went on")

    assert (await finish(work)).result == "went on"


async def test_what_a_step_returns_after_the_tasks_timeout_is_not_its_result(task, runtime):
    limits, gate = [], Gate()

    async def stubborn():
        with suppress(asyncio.CancelledError):
            await gate()
        return "half of it"

    @task
    async def work(run):
        try:
            async with asyncio.timeout(None) as limit:
                limits.append(limit)
                return await run.step("stubborn", stubborn)
        except TimeoutError:
            return "timed out"

    run = await runtime.start("work")
    await gate.reached.wait()
    limits[0].reschedule(0)
    status = await runtime.wait(run)
    assert (status.result, status.position.steps_done) == ("timed out", 0)


async def test_a_stop_waits_for_a_step_that_is_tidying_up_and_names_it(task, runtime):
    working, tidying = Gate(), Gate()

    async def careful():
        try:
            await working()
        finally:
            await tidying()

    @task
    async def work(run):
        await run.step("careful", careful)

    run = await runtime.start("work")
    await working.reached.wait()
    await runtime.stop(run)
    await tidying.reached.wait()
    assert (await runtime.status(run)).state == "stopping"
    tidying.open()
    assert (await runtime.wait(run)).state == "stopped"
    [report] = [event.detail async for event in runtime.history(run) if event.kind == "stopped"]
    assert report["begun"] == ["careful"]
