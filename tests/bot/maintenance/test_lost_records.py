"""A restore and retention both lose records. Neither may lead to a second payment."""

import asyncio

import pytest

from handrail import Schedule
from handrail.bot.maintenance import backups, retention
from handrail.bot.settings.schema import Retention
from handrail.storage.database import database_at
from tests.support.chats import chat_fixture

DAY = 86_400
chat = chat_fixture("telegram")


@pytest.fixture
def back_up(database, tmp_path):
    """Gives what restores that backup, to a new file."""

    async def back_up():
        written, _, faults = await asyncio.to_thread(backups.back_up, database_at(database), tmp_path)
        assert not faults

        async def restore():
            await asyncio.to_thread(backups.restore, written, database_at(tmp_path / "new.db"), is_latest=False)
            return tmp_path / "new.db"

        return restore

    return back_up


async def test_an_action_that_was_released_in_the_backup_must_be_released_again(app, runtime, back_up, clock):
    sent = []

    def send(action):
        sent.append(action.attempt)
        if action.attempt == 1:
            raise ConnectionError

    @app.task("Pay")
    async def pay(run):
        await run.act("pay", send)

    await runtime.wait(await runtime.start("pay"))
    await runtime.takeover("R1")
    await runtime.wait("R1")
    await runtime.claim("R1")
    await runtime.resolve("R1", "pay", "not-done")
    restore = await back_up()
    await runtime.handback("R1")
    assert (await runtime.wait("R1")).state == "completed"
    async with app.open(await restore(), clock=clock) as again:
        held = await again.wait("R1")
        assert (held.state, held.owner) == ("held", None)
        await again.claim("R1")
        await again.handback("R1")
        assert ((await again.wait("R1")).state, sent) == ("blocked", [1, 2])


async def test_a_restore_pauses_schedules_and_no_old_button_fits_a_new_question(app, chat, back_up):
    @app.task("Payout", schedule=Schedule("0 * * * *"))
    async def payout(run): ...

    @app.task("Pay")
    async def pay(run):
        await run.ask("sure", "Pay?", type=bool)

    await chat.start()
    restore = await back_up()
    *_, old = await chat.run("pay")
    await chat.stop()
    chat._database = await restore()
    await chat.run("pay")
    await chat.press(old, "Yes")
    assert (await chat.settle("R100001")).state == "waiting"
    assert (await chat.runtime.schedules())[0].paused_by


async def test_a_run_and_its_fork_are_removed_only_together(app, chat, clock):
    @app.task("Work")
    async def work(run, wait: bool):
        if wait:
            await run.wait_for("go")

    async def left_after_pruning():
        await retention.prune(chat.store, clock.now() + 8 * DAY, Retention(runs_days=7))
        return [run.id for run in await chat.runtime.runs()]

    await chat.run("work wait=no")
    await chat.settle(await chat.runtime.fork("R1"))
    await chat.settle(await chat.runtime.fork("R1", inputs={"wait": True}, both_may_act=True))
    await chat.run("work wait=no")
    assert await left_after_pruning() == ["R3", "R2", "R1"]
    assert "R1" in await chat.ask("recap")
    await chat.runtime.close("R3")
    await chat.settle("R3")
    assert await left_after_pruning() == []


@pytest.mark.sqlite
async def test_a_backup_names_a_saved_file_that_is_missing(app, finish, database, tmp_path):
    @app.task("Keep")
    async def keep(run):
        await run.save("invoice.txt", "x")

    await finish(keep)
    next(tmp_path.glob("handrail.db.files/*/*")).unlink()
    assert "invoice.txt" in (await asyncio.to_thread(backups.back_up, database_at(database), tmp_path))[2][0]
