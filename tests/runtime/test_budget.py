from urllib.error import HTTPError

import pytest

from handrail import Budget, RequestRefused, checks
from handrail.testing import Chat
from tests.support.gate import Gate


@pytest.mark.parametrize("limit", [1, 10])
async def test_a_budget_that_ends_at_40_of_100_is_incomplete_and_is_not_refilled(app, tmp_path, limit):
    done = []

    @app.task("Export", budget=Budget(steps=40))
    async def export(run):
        run.plan("rows", "file")
        await run.say("Done!")
        await run.each("rows", range(100), lambda run, row: run.step("write", done.append, row), limit=limit)
        await run.verify("file", checks.file, tmp_path / "export.csv")

    async with Chat(app) as chat:
        *_, told = await chat.say("run export")
        assert "Budget spent: all 40 steps are used, and the work is incomplete." in told.text
        assert (
            "40 of 100\nrows (100 in all): 40 done, 60 not begun" in told.text
            and "Left (planned): rows, file" in told.text
        )
        await chat.crash()
        assert "resuming does not refill it" in (await chat.say("resume"))[0].text
        await chat.say("rewind R1 start")
        [answer] = await chat.say("status")
        assert len(done) == 40 and "40 of 40 steps used" in answer.text and "Verified: nothing yet" in answer.text
        raised, *_ = await chat.say("budget R1 steps=+100")
        assert "raised the budget: steps from 40 to 140" in raised.text
        assert (len(done), (await chat.status()).reason.cause) == (140, "evidence_missing")


async def test_attempts_replays_and_checks_take_nothing_from_it(app, shop):
    @app.task("Pay", budget=Budget(steps=2))
    async def task(run):
        await run.observe("order", lambda: 1)
        await run.step("price", int)
        await run.act("pay", shop.pay)
        await run.verify("paid", lambda: True)

    shop.faults = ["refuse"]
    async with Chat(app) as chat:
        await chat.say("run task")
        await chat.advance(5)
        status = await chat.status()
        assert (status.state, status.budget.steps_used) == ("completed", 2)


async def test_a_deadline_blocks_a_waiting_run_until_a_person_allows_more(app, shop):
    @app.task("Pay", budget=Budget(deadline=600))
    async def task(run):
        await run.ask("go", "Go?")
        await run.act("pay", shop.pay)

    async with Chat(app) as chat:
        await chat.say("run task")
        assert await chat.advance(599) == []
        [told] = await chat.advance(1)
        assert "the deadline has passed" in told.text
        await chat.press("Allow 1 h more")
        await chat.advance(3599)
        await chat.say("answer yes")
        assert len(shop.keys) == 1


@pytest.mark.parametrize(("raised", "state"), [(False, "blocked"), (True, "completed")])
async def test_a_deadline_cuts_a_step_short_unless_it_has_been_raised(app, runtime, clock, raised, state):
    gate = Gate()

    @app.task("Slow", budget=Budget(deadline=60))
    async def task(run):
        await run.step("slow", gate)
        await run.step("next", int)

    await runtime.start("task")
    await gate.reached.wait()
    if raised:
        await runtime.budget("R1", deadline=600)
    clock.advance(60)
    if raised:
        gate.open()
    assert ((await runtime.wait("R1")).state, gate.calls) == (state, 1)


async def test_steps_raised_while_it_runs_count(app, runtime):
    gate = Gate()

    @app.task("Slow", budget=Budget(steps=1))
    async def task(run):
        await run.step("slow", gate)
        await run.step("next", int)

    await runtime.start("task")
    await gate.reached.wait()
    await runtime.budget("R1", steps=2)
    gate.open()
    assert (await runtime.wait("R1")).state == "completed"


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"steps": 5}, "would not raise"),
        ({"deadline": 60}, "no such limit"),
        ({"steps": -1}, "whole number"),
        ({}, "Give"),
    ],
)
async def test_a_budget_is_only_ever_raised(app, runtime, finish, limits, message):
    @app.task("Wait", budget=Budget(steps=5))
    async def task(run):
        await run.wait_for("go")

    await finish(task)
    with pytest.raises(RequestRefused, match=message):
        await runtime.budget("R1", **limits)


@pytest.mark.parametrize(
    ("error", "label", "advice"),
    [
        (FileNotFoundError("rows.csv"), "Missing source: read failed", "Put it in place"),
        (HTTPError("", 404, "Not Found", None, None), "Missing source: read failed", "Put it in place"),
        (PermissionError("rows.csv"), "Missing permission: read failed", "Grant the access"),
        (HTTPError("", 403, "Forbidden", None, None), "Missing permission: read failed", "Grant the access"),
        (ValueError("row 7 has no date"), "Bad input: read failed", "correct it and resume"),
        (KeyError("id"), "Failed\nread failed", "If you fix the code"),
    ],
)
async def test_an_error_is_reported_as_what_it_is_with_what_is_done_and_left(app, shop, error, label, advice):
    calls = []

    def read():
        calls.append(1)
        raise error

    @app.task("Import")
    async def task(run):
        run.plan("open", "read", "store")
        await run.act("open", shop.pay)
        await run.step("read", read)

    async with Chat(app) as chat:
        *_, told = await chat.say("run task")
    for part in (label, "1 of 3 steps done", "• open: done", "Left (planned): read, store", advice):
        assert part in told.text
    assert calls == [1]
