"""Before acting, a run checks that the world is as it saw it."""

import pytest

from handrail import RequestRefused
from tests.support.shop import version


@pytest.fixture
def refund(app, shop):
    @app.task("Refund")
    async def refund(run):
        order = await run.observe("order", shop.get_order, version_of=version)
        await run.ask("go", f"Pay back {order['total']}?", bool)
        await run.act("pay", shop.pay, order["total"], check=shop.find, changes=["order"])
        await run.act("mail", shop.pay, "mail")


async def test_status_shows_the_run_beside_the_object_without_reading_it(chat, shop, refund):
    await chat.say("run refund")
    await chat.advance(300)
    shop.order = {"version": 2, "total": 400}
    [answer] = await chat.say("where is it now?")
    assert "Outside, as last read:\n• order (version 1): read 5 min ago" in answer.text
    assert shop.reads == 1


async def test_a_change_blocks_with_was_and_now_and_recheck_asks_again(chat, shop, refund):
    await chat.say("run refund")
    shop.order = {"version": 2, "total": 400}
    *_, told = await chat.press("Yes")
    assert (
        "order (version 1 → 2) has changed since the run read it, so pay has not gone ahead.\ntotal: 40 → 400"
        in told.text
    )
    assert "order (version 1 → 2): read just now, and changed" in (await chat.say("status"))[0].text
    await chat.say("resume")
    assert shop.paid == []
    *_, asked = await chat.press("Recheck")
    assert "Pay back 400?" in asked.text and shop.paid == []
    await chat.press("Yes")
    assert shop.paid == [400, "mail"]


async def test_a_watch_ends_with_the_action_that_changes_it_even_across_a_crash(chat, shop, refund):
    chat.crash_after("pay")
    await chat.say("run refund")
    await chat.press("Yes")
    assert ((await chat.status()).state, shop.paid, shop.reads) == ("completed", [40, "mail"], 2)
    assert "order (version 1): read just now, before pay changed it" in (await chat.say("status"))[0].text


async def test_the_check_is_made_again_before_a_second_attempt(chat, shop, refund):
    shop.faults = ["lose the answer"]
    shop.look_up_lags = True
    await chat.say("run refund")
    await chat.press("Yes")
    await chat.advance(60)
    assert ((await chat.status()).reason.cause, shop.paid) == ("reality_changed", [40])


async def test_an_idempotent_action_whose_object_has_moved_goes_to_a_person(app, chat, shop):
    @app.task("Pay")
    async def task(run):
        await run.observe("order", shop.get_order)
        await run.act("pay", shop.pay, idempotent=True, changes="order")

    chat.crash_after("pay")
    *_, told = await chat.say("run task")
    assert "perhaps by that attempt" in told.text and len(shop.keys) == 1


async def test_the_default_version_is_a_digest_and_unwatch_ends_a_watch(app, chat, shop):
    versions = []

    @app.task("Pay")
    async def task(run, unwatch: bool):
        await run.observe("order", shop.get_order)
        await run.observe("rate", lambda: {"etag": 7}, version_of=lambda rate: rate["etag"])
        await run.act("first", shop.pay)
        if unwatch:
            run.unwatch("order")
        await run.act("second", lambda action: versions.append(action.versions))

    await chat.say("run task unwatch=no")
    assert (await chat.status()).reason.cause == "reality_changed"
    await chat.say("run task unwatch=yes")
    assert versions == [{"rate": 7}]


async def test_a_resume_reads_the_objects_again_before_any_step(app, chat, shop):
    attempts = []

    @app.task("Report")
    async def task(run):
        await run.observe("order", shop.get_order, version_of=version)
        await run.step("render", lambda: attempts.append(1) or 1 / 0)

    await chat.say("run task")
    shop.order = {"version": 2}
    await chat.press("Resume")
    assert ((await chat.status()).reason.cause, attempts) == ("reality_changed", [1])


async def test_an_object_that_cannot_be_read_blocks_the_action(app, chat, shop):
    errors = [None, ConnectionError(), None, FileNotFoundError("order.json"), None]

    def read():
        if error := errors.pop(0):
            raise error

    @app.task("Pay")
    async def task(run):
        await run.observe("order", read)
        await run.act("first", shop.pay, 1)
        await run.act("second", shop.pay, 2)

    *_, told = await chat.say("run task")
    assert "Missing source: second has not gone ahead, since “order” cannot be read" in told.text and shop.paid == [1]
    await chat.press("Resume")
    assert shop.paid == [1, 2]


async def test_a_requester_who_has_lost_their_role_gets_no_more_actions(app, database, clock, shop):
    class Roles:
        people = {"ann", "olga"}

        def holds(self, person, role):
            return person in self.people

    @app.task("Pay", started_by="finance")
    async def task(run):
        await run.wait_for("go")
        await run.act("pay", shop.pay)

    async with app.open(database, clock=clock, roles=Roles()) as runtime:
        await runtime.wait(await runtime.start("task", actor="ann"))
        Roles.people = {"olga"}
        await runtime.signal("R1", "go", actor="olga")
        assert ((await runtime.wait("R1")).reason.cause, shop.keys) == ("role_lost", [])
        fork = await runtime.fork("R1", actor="olga")
        assert ((await runtime.wait(fork)).state, len(shop.keys)) == ("completed", 1)


@pytest.mark.parametrize(
    ("version_of", "changes", "message"),
    [
        (version, ["ordr"], "changes of 'pay' names 'ordr', which has not been observed. Observed so far: order"),
        (lambda order: order.get("etag"), [], "version_of must give a short value that is not None"),
        (lambda order: order["etag"], [], "version_of raised KeyError"),
    ],
)
async def test_mistakes_are_named_before_anything_is_sent(app, finish, shop, version_of, changes, message):
    @app.task("Pay")
    async def task(run):
        await run.observe("order", shop.get_order, version_of=version_of)
        await run.act("pay", shop.pay, changes=changes)

    assert message in (await finish(task)).reason.detail["message"] and shop.keys == []


async def test_recheck_needs_something_that_changed(chat, refund):
    await chat.say("run refund")
    with pytest.raises(RequestRefused, match="nothing to recheck"):
        await chat.runtime.recheck("R1")
