import asyncio
import gc
import weakref
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import DirectoryPath, Field

from handrail import Expired, RequestRefused, Runtime
from handrail.bot.access.people import People
from handrail.runtime.roles import Unrestricted
from handrail.storage.store import Store
from tests.support.gate import Gate
from tests.support.runs import answered, kinds


async def test_a_parked_run_is_only_rows(app, runtime, finish):
    alive = []

    class Big:
        pass

    @app.task("Park")
    async def park(run):
        big = Big()
        alive.extend([weakref.ref(big), weakref.ref(run)])
        await run.ask("pause", "Go on?")

    before = len(asyncio.all_tasks())
    for _ in range(20):
        status = await finish(park)
    await runtime.status(status.id)
    gc.collect()
    assert [(wait.kind, wait.who) for wait in status.waiting_for] == [("input", "local")]
    assert [ref for ref in alive if ref()] == []
    assert len(asyncio.all_tasks()) <= before + 1


async def test_a_timer_survives_restarts_and_never_fires_early(app, database, clock):
    @app.task("Nap")
    async def nap(run):
        await run.sleep("nap", timedelta(hours=2))
        return "awake"

    async with app.open(database, clock=clock) as runtime:
        await runtime.wait(await runtime.start("nap"))
    clock.advance(7199)
    async with app.open(database, clock=clock) as runtime:
        assert [(wait.kind, wait.until) for wait in (await runtime.wait("R1")).waiting_for] == [
            ("timer", clock.now() + 1)
        ]
        clock.advance(1)
        assert (await runtime.wait("R1")).result == "awake"


@pytest.mark.parametrize(
    ("wanted", "wrong", "typed", "value"),
    [
        (int, "many", " ４２ ", 42),
        (Decimal, "1,000", "12.50", Decimal("12.50")),
        (float, "nan", "1.5", 1.5),
        (bool, "maybe", "是", True),
        (Literal["eu", "us"], "asia", "EU.", "eu"),
        (Literal[1, 2], "3", "2", 2),
        (date, "01/02/2026", "2026-02-01", date(2026, 2, 1)),
        (date, "20260201", "2026年2月1日", date(2026, 2, 1)),
        (DirectoryPath, "x" * 300, "~", Path.home()),
        (list[int], "1, x", "1，2、3", [1, 2, 3]),
        (Annotated[int, Field(le=5)], "6", "5", 5),
    ],
)
async def test_an_invalid_answer_is_asked_for_again(app, runtime, finish, wanted, wrong, typed, value):
    got = []

    @app.task("Ask")
    async def ask(run):
        got.append(await run.ask("it", "Which?", wanted))

    status = await answered(runtime, (await finish(ask)).id, wrong)
    assert (status.state, status.events[-1].kind) == ("waiting", "answer_invalid")
    assert ((await answered(runtime, status.id, typed)).state, got) == ("completed", [value])


async def test_reminders_repeat_and_an_expiry_that_escapes_closes_the_run(app, runtime, finish, clock):
    @app.task("Ask")
    async def ask(run):
        await run.ask("it", "Which?", expires=250, remind=100)

    status = await finish(ask)
    for seconds in (100, 100, 50):
        assert status.state == "waiting"
        clock.advance(seconds)
        status = await runtime.wait("R1")
    assert await kinds(runtime, "R1") == ["accepted", "asked", "reminded", "reminded", "expired", "closed"]
    with pytest.raises(RequestRefused, match="not waiting"):
        await runtime.answer("R1", "late")


async def test_an_expiry_can_be_caught_and_replays(app, runtime, finish, clock):
    @app.task("Ask")
    async def ask(run):
        try:
            colour = await run.ask("colour", "Which?", expires=60)
        except Expired:
            colour = "grey"
        return colour + await run.ask("more", "More?")

    await finish(ask)
    clock.advance(60)
    with pytest.raises(RequestRefused):
        await runtime.answer("R1", "late", question="colour")
    await runtime.wait("R1")
    assert (await answered(runtime, "R1", "!")).result == "grey!"


async def test_a_wait_suspends_only_its_own_branch(app, runtime):
    slow, after_answer = Gate(), Gate()

    @app.task("Both")
    async def both(run):
        async def asking():
            await run.step("after", after_answer, await run.ask("it", "Which?"))

        await asyncio.gather(asking(), run.step("slow", slow))

    await runtime.start("both")
    await slow.reached.wait()
    await runtime.answer("R1", "blue")
    await after_answer.reached.wait()
    assert (await runtime.status("R1")).state == "running"
    slow.open()
    after_answer.open()
    assert ((await runtime.wait("R1")).state, slow.calls) == ("completed", 1)


async def test_except_finally_and_return_exceptions_cannot_slip_past_a_wait(app, runtime, finish):
    ran = []

    @app.task("Sneaky")
    async def sneaky(run):
        try:
            await asyncio.gather(
                run.ask("it", "Go?"), run.step("beside", lambda: ran.append("beside")), return_exceptions=True
            )
            await run.step("after", lambda: ran.append("after"))
        except BaseException:
            with suppress(BaseException):
                await run.step("except", lambda: ran.append("except"))
            return "swallowed"
        finally:
            with suppress(BaseException):
                await run.step("finally", lambda: ran.append("finally"))

    status = await finish(sneaky)
    assert (status.state, status.result, ran) == ("waiting", None, ["beside"])
    assert ((await answered(runtime, "R1")).state, ran) == ("completed", ["beside", "after", "finally"])


async def test_the_loser_of_a_race_is_withdrawn_and_not_asked_again(app, runtime, finish, clock):
    @app.task("Race")
    async def race(run):
        question, timer = asyncio.create_task(run.ask("it", "Which?")), asyncio.create_task(run.sleep("limit", 60))
        await asyncio.wait([question, timer], return_when=asyncio.FIRST_COMPLETED)
        question.cancel()
        return await run.ask("next", "And now?")

    await finish(race)
    clock.advance(60)
    assert [wait.name for wait in (await runtime.wait("R1")).waiting_for] == ["next"]
    assert (await answered(runtime, "R1", "on")).result == "on"
    assert [kind for kind in await kinds(runtime, "R1") if kind in ("asked", "withdrawn")] == [
        "asked",
        "withdrawn",
        "asked",
    ]


@pytest.mark.parametrize(("answered_after", "winner"), [(10, "answer"), (None, "short")])
async def test_downtime_decides_no_race(app, database, clock, answered_after, winner):
    @app.task("Race")
    async def race(run):
        waits = [run.sleep("long", 900), run.sleep("short", 600), run.ask("answer", "Veto?")]
        names = dict(zip(map(asyncio.ensure_future, waits), ("long", "short", "answer"), strict=True))
        [first], _ = await asyncio.wait(names, return_when=asyncio.FIRST_COMPLETED)
        return names[first]

    async with app.open(database, clock=clock) as runtime:
        await runtime.wait(await runtime.start("race"))
    if answered_after:
        clock.advance(answered_after)
        async with Store.open(database) as store:
            await Runtime(store, clock, {}, Unrestricted()).answer("R1", "veto")
    clock.advance(1000)
    async with app.open(database, clock=clock) as runtime:
        assert (await runtime.wait("R1")).result == winner


async def test_with_two_questions_open_an_answer_must_say_which(app, runtime, finish):
    @app.task("Two")
    async def two(run):
        return await asyncio.gather(run.ask("a", "A?"), run.ask("b", "B?"))

    await finish(two)
    with pytest.raises(RequestRefused, match="Name one of: a, b"):
        await runtime.answer("R1", "x")
    await runtime.answer("R1", "bee", question="b")
    assert (await answered(runtime, "R1", "ay")).result == ["ay", "bee"]


async def test_a_repeated_request_acts_once(app, runtime):
    @app.task("Twice")
    async def twice(run):
        return [await run.ask("a", "A?"), await run.ask("b", "B?")]

    assert await asyncio.gather(*(runtime.start("twice", request_id="start") for _ in range(3))) == ["R1"] * 3
    await runtime.wait("R1")
    for _ in range(2):
        status = await answered(runtime, "R1", "first", request_id="answer")
    assert [wait.name for wait in status.waiting_for] == ["b"]


async def test_the_runtime_enforces_roles_itself(app, database):
    @app.task("Pay", started_by="finance")
    async def pay(run):
        await run.ask("mine", "Sure?")
        await run.ask("theirs", "Allowed?", by="legal")
        raise ValueError

    roles = People({"finance": ["fay"], "legal": ["lee"], "operator": ["oz"]})
    async with app.open(database, roles=roles) as runtime:

        async def only(allowed, refused, request):
            for actor in ("stranger", refused):
                with pytest.raises(RequestRefused, match=f"{actor} may not"):
                    await request(actor=actor)
            await request(actor=allowed)
            return await runtime.wait("R1")

        await only("fay", "lee", lambda actor: runtime.start("pay", actor=actor))
        await only("fay", "oz", lambda actor: runtime.answer("R1", "yes", actor=actor))
        await only("lee", "fay", lambda actor: runtime.answer("R1", "yes", actor=actor))
        await only("oz", "lee", lambda actor: runtime.resume("R1", actor=actor))
        assert len(await runtime.runs()) == 1
