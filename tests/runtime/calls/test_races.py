"""A signal or an answer that loses a race is not lost with it."""

import asyncio
from contextlib import suppress
from itertools import count

import pytest

from handrail import Expired, StepFailed
from tests.support.gate import Gate
from tests.support.runs import answered


async def race(**calls):
    """The name and result of each that has ended. The losers are cancelled."""
    names = {asyncio.ensure_future(call): name for name, call in calls.items()}
    done, pending = await asyncio.wait(names, return_when=asyncio.FIRST_COMPLETED)
    for loser in pending:
        loser.cancel()
    return sorted([names[task], task.result()] for task in done)


@pytest.fixture
def listening(app):
    @app.task("Listen")
    async def task(run):
        heard = []
        while len(heard) < 2:
            heard += await race(a=run.wait_for("a"), b=run.wait_for("b"))
        await run.ask("replay", "Go on?")
        return sorted(heard)

    return task


@pytest.mark.parametrize("order", ["ab", "ba", "aa"])
async def test_signals_that_come_together_all_reach_the_task(runtime, finish, listening, order):
    await finish(listening)
    await asyncio.gather(*(runtime.signal("R1", name, number) for number, name in enumerate(order)))
    assert [wait.name for wait in (await runtime.wait("R1")).waiting_for] == ["replay"]
    assert (await answered(runtime, "R1")).result == sorted([name, number] for number, name in enumerate(order))


async def test_signals_that_come_while_it_is_stopped_all_reach_the_task(runtime, finish, listening):
    await finish(listening)
    await runtime.stop("R1")
    await runtime.wait("R1")
    await runtime.signal("R1", "b", 1)
    await runtime.signal("R1", "a", 2)
    await runtime.resume("R1")
    await runtime.wait("R1")
    assert (await answered(runtime, "R1")).result == [["a", 2], ["b", 1]]


@pytest.mark.parametrize("wait", ["wait_for", "ask"])
async def test_what_comes_just_after_a_timer_has_won_reaches_the_next_wait(app, database, clock, wait):
    @app.task("Poll")
    async def task(run):
        for tick in range(5):
            waiting = run.wait_for("ci") if wait == "wait_for" else run.ask("ci", "Is it green?")
            if "ci" in (won := dict(await race(ci=waiting, timer=run.sleep("tick", 60)))):
                return won["ci"]
            await run.step("look", str, tick)

    async with app.open(database, clock=clock) as runtime:
        await runtime.wait(await runtime.start("task"))
        clock.advance(61)
        await (runtime.signal("R1", "ci", "green") if wait == "wait_for" else runtime.answer("R1", "green"))
        assert (await runtime.wait("R1")).result == "green"


async def test_a_signal_that_lost_in_one_round_reaches_the_next(app, runtime, finish):
    @app.task("Listen")
    async def task(run, heard: list[str] = []):  # noqa: B006
        heard = heard + [name for name, _ in await race(a=run.wait_for("a"), b=run.wait_for("b"))]
        return sorted(heard) if len(heard) == 2 else await run.next_round(heard=heard)

    await finish(task)
    await asyncio.gather(runtime.signal("R1", "a"), runtime.signal("R1", "b"))
    assert (await runtime.wait("R1")).result == ["a", "b"]


async def test_a_signal_that_came_too_late_for_one_wait_is_kept_for_the_next(app, runtime, finish, clock):
    @app.task("Wait twice")
    async def task(run):
        with pytest.raises(Expired):
            await run.wait_for("ci", expires=60)
        return await run.wait_for("ci")

    await finish(task)
    clock.advance(61)
    await runtime.signal("R1", "ci", "green")
    assert (await runtime.wait("R1")).result == "green"


@pytest.mark.parametrize("is_early", [False, True])
async def test_a_fork_has_the_signal_that_came_during_the_stop(app, runtime, finish, is_early):
    @app.task("Deploy")
    async def task(run):
        if is_early:
            await run.sleep("grace", 0)
            await run.ask("ready", "Ready?")
        return await run.wait_for("ci")

    await finish(task)
    await runtime.stop("R1")
    await runtime.wait("R1")
    await runtime.signal("R1", "ci", "green")
    status = await runtime.wait(fork := await runtime.fork("R1"))
    assert (await answered(runtime, fork) if is_early else status).result == "green"


async def test_a_signal_that_comes_while_another_branch_works_is_taken_once(app, runtime):
    gate = Gate()

    @app.task("Wait")
    async def task(run):
        first, _ = await asyncio.gather(run.wait_for("ci"), run.step("build", gate))
        return [first, await run.wait_for("ci")]

    await runtime.start("task")
    await gate.reached.wait()
    await runtime.signal("R1", "ci", 1)
    gate.open()
    assert (await runtime.wait("R1")).state == "waiting"
    await runtime.signal("R1", "ci", 2)
    assert (await runtime.wait("R1")).result == [1, 2]


async def with_no_cancelling(run):
    return [await next(iter(asyncio.as_completed([run.wait_for("a"), run.wait_for("b")]))) for _ in range(2)]


async def through_a_helper(run):
    async def listen(name):
        value = await run.wait_for(name)
        return name, value

    [[_, (name, first)]] = await race(a=listen("a"), b=listen("b"))
    return [first, await run.wait_for("b" if name == "a" else "a")]


async def tidying_up_after_a_step(run):
    heard = []
    for _ in range(2):
        tasks = [asyncio.create_task(run.wait_for(name)) for name in "ab"]
        done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        heard += [task.result() for task in done]
        await run.step("handle", int)
        for task in pending:
            if not task.done():
                task.cancel()
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
    return heard


@pytest.mark.parametrize("habit", [with_no_cancelling, through_a_helper, tidying_up_after_a_step])
async def test_each_signal_reaches_the_task_once_however_it_races(app, runtime, finish, habit):
    @app.task("Listen")
    async def task(run):
        return sorted(await habit(run))

    await finish(task)
    await asyncio.gather(runtime.signal("R1", "a", 1), runtime.signal("R1", "b", 2))
    assert (await runtime.wait("R1")).result == [1, 2]


async def test_a_pool_of_equal_waits_takes_each_signal_once(app, runtime, finish, shop):
    @app.task("Serve")
    async def task(run):
        pending = {asyncio.create_task(run.wait_for("order")) for _ in range(2)}
        while True:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for each in done:
                pending.add(asyncio.create_task(run.wait_for("order")))
                await run.act("pay", shop.pay, each.result())

    await finish(task)
    for order in (1, 2, 3):
        await runtime.signal("R1", "order", order)
        await runtime.wait("R1")
    assert shop.paid == [1, 2, 3]


async def test_a_retry_needs_new_signals_and_an_expired_wait_begins_anew(app, runtime, finish, clock):
    @app.task("Release")
    async def task(run):
        for tries in count(1):
            try:
                async with asyncio.TaskGroup() as group:
                    for name in "ab":
                        group.create_task(run.wait_for(name, expires=60))
                await run.step("check", int, "x" if tries == 1 else "1")
                return tries
            except* (Expired, StepFailed):
                pass

    await finish(task)
    for seconds in (0, 61):
        clock.advance(seconds)
        assert (await runtime.wait("R1")).state == "waiting"
        await asyncio.gather(runtime.signal("R1", "a"), runtime.signal("R1", "b"))
        status = await runtime.wait("R1")
    assert status.result == 3


@pytest.mark.parametrize("cancels", [False, True])
async def test_a_late_answer_about_one_item_is_not_taken_for_the_next(app, runtime, finish, clock, shop, cancels):
    @app.task("Pay")
    async def task(run):
        for order in (1, 2):
            answer, timer = map(asyncio.ensure_future, (run.ask("sure", "Pay it?", bool), run.sleep("limit", 60)))
            done, _ = await asyncio.wait([answer, timer], return_when=asyncio.FIRST_COMPLETED)
            if answer in done:
                await run.act("pay", shop.pay, order)
            elif cancels:
                answer.cancel()

    await finish(task)
    clock.advance(61)
    await runtime.answer("R1", True)
    assert ((await runtime.wait("R1")).state, shop.paid) == ("waiting", [])


@pytest.mark.parametrize("wait", ["wait_for", "ask"])
async def test_what_came_for_an_order_that_expired_is_not_used_for_the_next(app, runtime, finish, clock, shop, wait):
    @app.task("Pay")
    async def task(run):
        orders = [1, 2]
        while orders:
            order, go = orders.pop(0), run.wait_for("go") if wait == "wait_for" else run.ask("go", "Pay it?")
            with suppress(Expired):
                await asyncio.gather(go, run.wait_for("stock", expires=60))
                await run.act("pay", shop.pay, order)

    await finish(task)
    await (runtime.signal("R1", "go") if wait == "wait_for" else runtime.answer("R1", "yes"))
    await runtime.wait("R1")
    clock.advance(60)
    await runtime.wait("R1")
    await runtime.signal("R1", "stock")
    assert ((await runtime.wait("R1")).state, shop.paid) == ("waiting", [])


async def test_nor_is_a_late_answer_used_in_the_next_round(app, runtime, finish, clock, shop):
    @app.task("Pay")
    async def task(run, order: int = 1):
        if "sure" in dict(await race(sure=run.ask("sure", "Pay it?"), timer=run.sleep("limit", 60))):
            await run.act("pay", shop.pay, order)
        await run.next_round(order=order + 1)

    await finish(task)
    clock.advance(61)
    await runtime.answer("R1", "yes")
    assert ((await runtime.wait("R1")).round, shop.paid) == (2, [])
