import asyncio
import threading

import pytest

from handrail import NotApplied, RequestRefused, Run
from handrail.testing import Chat
from tests.support.gate import Gate


@pytest.fixture
def used(app):
    """`use` takes staging, waits for a signal, and then does its work, which may go wrong."""
    used = []

    @app.task("Use staging for {who}")
    async def use(run: Run, who: str) -> None:
        async with run.resource("staging"):
            how = await run.wait_for("go")
            await run.verify("ready", lambda: how != "block" or "fixed" in used)
            await run.step("work", lambda: 1 / 0 if how == "fail" else used.append(who))
        await run.wait_for("end")

    return used


async def line_up(chat, *names):
    for name in names:
        await chat.say(f"run use who={name}")


async def go(chat, run, how=None):
    await chat.runtime.signal(run, "go", how)
    return await chat.settle()


async def holders(chat):
    return [run.id for run in reversed(await chat.runtime.runs()) if run.resources]


async def test_first_come_first_served_across_a_crash_and_the_status_names_the_holder(app, used):
    async with Chat(app) as chat:
        await line_up(chat, "a", "b", "c")
        await chat.crash()
        assert "Waiting for “staging”, held by R1. Place in the queue: 2" in (await chat.say("status R3"))[0].text
        assert "Holds: staging" in (await chat.say("status R1"))[0].text
        for run in ("R3", "R2"):
            await go(chat, run)
        assert used == []
        await go(chat, "R1")
        assert (used, await holders(chat)) == (["a", "b", "c"], [])


async def test_a_capacity_lets_that_many_in(app, used):
    async with Chat(app, resources={"staging": 2}) as chat:
        await line_up(chat, "a", "b", "c")
        assert "排在第 1 位，目前由 R1、R2 占用" in (await chat.say("状态 R3"))[0].text
        await go(chat, "R2")
        assert await holders(chat) == ["R1", "R3"]


@pytest.mark.parametrize("ending", ["stop", "close", "fail"])
async def test_a_hold_ends_with_a_stop_a_failure_or_the_run(app, used, ending):
    async with Chat(app) as chat:
        await line_up(chat, "a", "b")
        await (go(chat, "R1", "fail") if ending == "fail" else chat.say(f"{ending} R1"))
        assert await holders(chat) == ["R2"]


async def test_a_run_that_lost_its_hold_queues_again_before_any_call(app, used):
    async with Chat(app) as chat:
        await line_up(chat, "a", "b")
        await chat.say("stop R1")
        await chat.runtime.signal("R1", "go")
        await chat.say("resume R1")
        assert (used, (await chat.status("R1")).waiting_for[-1].who) == ([], "R2")
        await go(chat, "R2")
        assert used == ["b", "a"]


async def test_a_waiter_that_is_stopped_gives_up_its_place(app, used):
    async with Chat(app) as chat:
        await line_up(chat, "a", "b", "c")
        await chat.say("stop R2")
        assert (await chat.status("R3")).waiting_for[0].place == 1


async def test_a_blocked_run_keeps_it_visibly_until_an_operator_frees_it(app, used):
    async with Chat(app, roles={"member": ["max"]}) as chat:
        await line_up(chat, "a", "b")
        assert "may be using staging" in (await chat.say("release R1 staging"))[0].text
        *_, blocked = await go(chat, "R1", "block")
        assert "Holds: staging" in blocked.text and "release R1 staging" in blocked.text
        assert "held by R1 (Blocked)" in (await chat.say("status R2"))[0].text
        assert "Only an operator" in (await chat.say("release R1 staging", person="max"))[0].text
        assert "does not hold “prod”" in (await chat.say("release R1 prod"))[0].text
        assert "freed staging" in (await chat.say("release R1 Staging"))[0].text
        used.append("fixed")
        await chat.say("resume R1")
        assert (used, await holders(chat)) == (["fixed"], ["R2"])


async def test_a_held_run_keeps_it_and_the_package_says_so(app, used):
    async with Chat(app) as chat:
        await line_up(chat, "a", "b")
        posts = await chat.say("takeover R1")
        assert any("It still holds staging" in post.text for post in posts) and await holders(chat) == ["R1"]


async def test_a_stop_keeps_it_until_the_action_in_flight_has_ended(app, runtime, used):
    gate = Gate()

    @app.task("Deploy")
    async def deploy(run: Run) -> None:
        async def write(action):
            await gate()

        async with run.resource("staging"):
            await run.act("deploy", write)

    await runtime.start("deploy")
    await gate.reached.wait()
    await runtime.stop("R1")
    assert (await runtime.wait(await runtime.start("use", {"who": "b"}))).waiting_for[0].who == "R1"
    gate.open()
    await runtime.wait("R1")
    assert (await runtime.wait("R2")).resources == ["staging"]


async def test_runs_that_wait_for_each_other_are_both_told_and_a_stop_undoes_it(app):
    @app.task("{first} then {second}")
    async def both(run: Run, first: str, second: str) -> None:
        async with run.resource(first):
            await run.sleep("pause", 60)
            async with run.resource(second):
                await run.step("work", lambda: None)

    async with Chat(app) as chat:
        await chat.say("run both first=a second=b")
        await chat.say("run both first=b second=a")
        told = sorted(post.text[2:] for post in await chat.advance(60))
        assert "waiting for “b”, held by R2" in told[0] and "waiting for “a”, held by R1" in told[1]
        assert "Stuck" in (await chat.say("status R1"))[0].text
        await chat.say("stop R2")
        assert (await chat.status("R1")).state == "completed"
        await chat.say("resume R2")
        assert (await chat.status("R2")).state == "completed"


async def test_the_items_of_a_batch_take_turns_and_an_inner_block_does_not_wait(app, finish):
    inside, most = set(), []

    async def work(item):
        inside.add(item)
        await asyncio.sleep(0)
        most.append(len(inside))
        inside.remove(item)

    @app.task("Batch")
    async def batch(run: Run) -> None:
        async def one(run, item):
            async with run.resource("desktop"), run.resource("desktop"):
                await run.step("work", work, item)

        await run.each("items", range(5), one)

    assert ((await finish(batch)).state, most) == ("completed", [1] * 5)


async def test_it_is_kept_through_a_retrys_long_pause(app, used):
    closed = [1]

    def write(action):
        if closed and closed.pop():
            raise NotApplied("closed", after=600)

    @app.task("Deploy")
    async def deploy(run: Run) -> None:
        async with run.resource("staging"):
            await run.act("deploy", write)

    async with Chat(app) as chat:
        await chat.say("run deploy")
        await line_up(chat, "b")
        assert await holders(chat) == ["R1"]
        await chat.advance(600)
        assert await holders(chat) == ["R2"]


async def test_runs_beyond_the_limit_stay_queued_in_order_and_can_be_stopped(app, database, clock):
    gate, began = Gate(), []

    @app.task("Work {number}")
    async def work(run: Run, number: int) -> None:
        await run.step("note", lambda: began.append(number))
        await run.step("wait", gate)

    async with app.open(database, clock=clock, runs_at_once=1) as runtime:
        runs = [await runtime.start("work", {"number": number}) for number in range(4)]
        await gate.reached.wait()
        await runtime.stop("R3")
        assert (await runtime.wait("R3")).state == "stopped"
        assert [(await runtime.status(run)).state for run in ("R2", "R4")] == ["queued", "queued"]
        with pytest.raises(RequestRefused, match="does not hold"):
            await runtime.release("R2", "staging")
        gate.open()
        assert [(await runtime.wait(run)).state for run in runs] == ["completed", "completed", "stopped", "completed"]
    assert began == [0, 1, 3]


@pytest.mark.parametrize("ending", ["raises", "moves on"])
async def test_it_is_kept_until_a_thread_from_its_block_has_ended(app, runtime, used, ending):
    began, may_end, left = threading.Event(), threading.Event(), asyncio.Event()

    @app.task("Race")
    async def race(run: Run) -> None:
        async with run.resource("staging"):
            slow = asyncio.ensure_future(run.step("slow", lambda: began.set() or may_end.wait()))
            await run.step("quick", began.wait)
            slow.cancel()
        left.set()
        await (run.step("fail", lambda: 1 / 0) if ending == "raises" else run.wait_for("end"))

    await runtime.start("race")
    await left.wait()
    assert (await runtime.wait(await runtime.start("use", {"who": "b"}))).waiting_for[0].who == "R1"
    may_end.set()
    assert (await runtime.wait("R1")).state == ("failed" if ending == "raises" else "waiting")
    assert (await runtime.wait("R2")).resources == ["staging"]


async def test_an_inner_block_keeps_it_after_the_outer_has_ended(app, runtime, used):
    @app.task("Branch")
    async def branch(run: Run) -> None:
        async def inner():
            async with run.resource("staging"):
                await run.step("first", int)
                await run.step("second", int)
                await run.wait_for("end")

        async with run.resource("staging"):
            later = asyncio.create_task(inner())
            await run.step("own", int)
        await later

    assert (await runtime.wait(await runtime.start("branch"))).resources == ["staging"]


async def test_freeing_the_outer_of_two_makes_no_deadlock(app, runtime):
    fixed = []

    @app.task("Both")
    async def both(run: Run) -> None:
        async with run.resource("a"), run.resource("b"):
            await run.verify("ready", lambda: bool(fixed))

    for _ in range(2):
        await runtime.wait(await runtime.start("both"))
    fixed.append(True)
    await runtime.release("R1", "a")
    await runtime.resume("R1")
    assert [(await runtime.wait(run)).state for run in ("R2", "R1")] == ["completed", "completed"]
