"""Estimates where people see them: on the live card, in the status, and for a script."""

import asyncio

import pytest
from pytest import approx

from handrail import App, Run
from handrail.testing import Chat
from tests.support.gate import Gate


@pytest.fixture
async def backups():
    """A chat in which three backups have taken ten minutes each, and a fourth has begun and hangs."""
    app, hung = App(), Gate()

    async def dump(hangs: bool) -> None:
        await hung() if hangs else chat.clock.advance(600)

    @app.task("Back up")
    async def backup(run: Run, hangs: bool = False) -> None:
        await run.step("dump", dump, hangs)

    async with Chat(app) as chat:
        for _ in range(3):
            await chat.say("run backup")
        await chat.say("run backup hangs=yes", wait=False)
        await hung.reached.wait()
        while not (await chat.status()).current:
            await asyncio.sleep(0)
        yield chat


async def card_after(chat, seconds):
    chat.clock.advance(seconds)
    await chat._service.catch_up()
    return next(post for post in chat.posts if "R4" in post.text).text


async def test_the_card_of_a_run_that_hangs_changes_only_twice(backups):
    texts = [await card_after(backups, 0)] + [await card_after(backups, 120) for _ in range(30)]
    expected, overdue, slow = dict.fromkeys(texts)
    assert "Should finish around 08:40 UTC, going by 3 earlier runs." in expected
    assert "Taking longer than expected." in overdue and "Should finish" not in overdue
    assert "Far slower than usual: the whole run usually takes 10 min." in slow
    assert texts.index(overdue) == 5 and texts.index(slow) in (12, 13)


async def test_the_status_has_the_estimate_in_either_language(backups):
    backups.clock.advance(240)
    [english] = await backups.say("status R4", wait=False)
    assert "About 6 min more, going by 3 earlier runs." in english.text
    [chinese] = await backups.say("状态 R4", wait=False)
    assert "大约还要 6 分钟，依据是此前 3 次的用时。" in chinese.text


async def test_a_step_cut_off_by_a_crash_starts_from_nothing(backups):
    backups.clock.advance(86_400)
    backups._simulate_crash()
    await backups._recover()
    while not (status := await backups.status()).current:
        await asyncio.sleep(0)
    assert (status.estimate.seconds, status.estimate.slow) == (approx(600), False)


async def test_a_script_is_estimated_from_its_reports_and_from_scripts_with_the_same_goal(script):
    clock = script.chat.clock
    await script.start(plan=["build", "deploy"])
    await script.report("step", name="build")
    for done in (20, 40):
        clock.advance(60)
        await script.report("progress", done=done, total=100)
    estimate = (await script.get("/runs/R1"))["estimate"]
    assert (estimate["seconds"], estimate["basis"], estimate["untimed_steps"]) == (approx(180), "pace", 1)
    await script.report("step", name="deploy")
    clock.advance(300)
    await script.report("done")
    await script.start(goal="Deploy 1.5")
    await script.start(goal="Rotate the keys")
    other, same, done = (run["estimate"] for run in (await script.get("/runs"))["runs"])
    assert (other["why_none"], same["seconds"], done) == ("untimed", approx(420), None)
