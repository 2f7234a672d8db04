"""Runs that start or end in one commit, and runs that are stored already claimed."""

import asyncio

from handrail import Budget
from handrail.runtime.base.loop_hooks import task_owner
from handrail.runtime.errors import UnknownRun
from tests.support.processes import until


async def test_runs_that_start_and_end_together_each_keep_their_own_records(app, runtime):
    @app.task("Double {number}")
    async def double(run, number: int):
        run.plan(*["later"] * (number % 3))
        return number * 2

    @app.task("Refuse {number}", budget=Budget(steps=7))
    async def refuse(run, number: int):
        raise ValueError(number)

    tasks = ["refuse" if number % 10 == 4 else "double" for number in range(23)]
    started = await asyncio.gather(*(runtime.start(task, {"number": n}) for n, task in enumerate(tasks)))
    assert started == [f"R{number + 1}" for number in range(23)]
    for number, status in enumerate(await asyncio.gather(*map(runtime.wait, started))):
        if tasks[number] == "refuse":
            assert (status.goal, status.state, status.budget.steps) == (f"Refuse {number}", "failed", 7)
        else:
            assert (status.goal, status.result, status.position.planned) == (f"Double {number}", number * 2, number % 3)
            assert (status.events[0].kind, status.events[-1].kind) == ("accepted", "completed")


async def test_a_run_stored_as_claimed_looks_like_one_that_was_queued_first(app, runtime):
    @app.task("Nothing")
    async def nothing(run):
        pass

    claimed = await runtime.wait(await runtime.start("nothing"))
    queued = await runtime.wait(await runtime.start("nothing", request_id="once"))
    assert claimed.revision == queued.revision
    assert [event.kind for event in claimed.events] == [event.kind for event in queued.events]


async def test_a_new_run_passes_neither_a_queued_one_nor_the_limit(app, database, clock):
    began, at_once, most = [], set(), 0

    @app.task("Work {number}")
    async def work(run, number: int):
        nonlocal most
        began.append(number)
        at_once.add(number)
        most = max(most, len(at_once))
        await run.step("work", asyncio.sleep, 0)
        at_once.remove(number)

    async with app.open(database, clock=clock, runs_at_once=2) as runtime:
        starts = [runtime.start("work", {"number": n}, request_id=str(n) if n in (0, 5) else None) for n in range(8)]
        await asyncio.gather(*map(runtime.wait, await asyncio.gather(*starts)))
    assert (began, most) == (list(range(8)), 2)


async def test_a_run_is_executed_even_if_its_caller_leaves_during_the_commit(app, runtime):
    ran = asyncio.Event()

    @app.task("Nothing")
    async def nothing(run):
        ran.set()

    starting = asyncio.create_task(runtime.start("nothing"))
    await asyncio.sleep(0)
    starting.cancel()
    await ran.wait()
    assert (await runtime.wait("R1")).state == "completed"


async def test_a_run_that_task_code_starts_is_no_branch_of_that_task(app, runtime):
    owners = []

    @app.task("Inner")
    async def inner(run):
        await run.wait_for("go")

    @app.task("Outer")
    async def outer(run):
        started = await runtime.start("inner")
        owners.append(len(task_owner.get().alive))
        return started

    started = (await runtime.wait(await runtime.start("outer"))).result
    assert (owners, (await runtime.wait(started)).state) == ([1], "waiting")


async def test_a_stop_that_commits_with_the_start_lets_nothing_begin(app, runtime):
    began = []

    @app.task("Work")
    async def work(run):
        await run.step("work", began.append, 1)

    started, stopped = await asyncio.gather(runtime.start("work"), runtime.stop_all())
    assert (stopped, (await runtime.wait(started)).state, began) == ([started], "stopped", [])


async def test_each_of_many_waiters_gets_its_own_answer(app, runtime):
    @app.task("Echo {number}")
    async def echo(run, number: int):
        return number

    first, second = [await runtime.start("echo", {"number": number}) for number in (1, 2)]
    waits = [asyncio.create_task(runtime.wait(run)) for run in (first, "R99", second, second, second)]
    await asyncio.sleep(0)
    waits[2].cancel()
    one, unknown, left, two, again = await asyncio.gather(*waits, return_exceptions=True)
    assert (one.result, type(unknown), type(left)) == (1, UnknownRun, asyncio.CancelledError)
    assert two == again
    assert (two.result, two is again) == (2, False)


async def test_a_position_that_lagged_in_a_crowd_catches_up_by_itself(app, runtime):
    going_on = asyncio.Event()

    @app.task("Count")
    async def count(run):
        for _ in range(5):
            await run.step("add", asyncio.sleep, 0)
        await going_on.wait()

    started = await asyncio.gather(*(runtime.start("count") for _ in range(20)))

    async def all_have_counted():
        statuses = await asyncio.gather(*map(runtime.status, started))
        return all((each.position.steps_done, each.budget.steps_used) == (5, 5) for each in statuses)

    await until(all_have_counted)
    going_on.set()
    assert {status.state for status in await asyncio.gather(*map(runtime.wait, started))} == {"completed"}
