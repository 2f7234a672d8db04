"""While a run is held nothing moves it but its owner, and afterwards nothing is sent without their word."""

import asyncio

import pytest

from handrail import Budget
from tests.support.shop import version
from tests.support.teams import kinds, texts


@pytest.fixture
async def held(app, chat, shop):
    """Handed over before it has reached either of its actions."""

    @app.task("Refund")
    async def refund(run):
        await run.sleep("grace", 60)
        await run.act("pay", shop.pay, 40, check=shop.find)
        await run.act("mail", shop.pay, "mail")

    await chat.say("run refund", person="bob")
    await chat.say("takeover", person="bob")
    await chat.press("Claim", person="olga")


async def test_a_task_hands_over_with_its_own_advice_and_gets_the_note(app, chat):
    @app.task("Ship", forbidden="Never ship by air")
    async def ship(run):
        return await run.hand_over("The address is abroad", risks=["Customs may hold it"], options="Call the carrier")

    *_, package = await chat.say("run ship", person="bob")
    for part in (
        "The task asked for an operator: The address is abroad",
        "• Customs may hold it",
        "• Call the carrier",
        "• Never ship by air",
    ):
        assert part in package.text
    await chat.crash()
    await chat.say("handback R1 sent by sea", person="olga")
    assert (await chat.status()).result == "sent by sea"


async def test_only_the_owner_moves_it(chat, held, shop):
    for command in (
        "resume R1",
        "close R1 no",
        "rewind R1 start",
        "fork R1",
        "budget R1 steps=5",
        "stop",
        "handback R1",
    ):
        for person in ("bob", "otto"):
            assert await chat.say(command, person=person)
    await chat.advance(86_400)
    status = await chat.status()
    assert (status.id, status.state, status.owner, shop.keys) == ("R1", "held", "test:olga", [])


async def test_each_action_after_a_hand_back_waits_for_the_owner_though_it_was_not_yet_reached(chat, held, shop):
    await chat.press("Hand back", person="olga")
    assert "test:olga may have done it by hand" in texts(await chat.advance(60))
    for person in ("bob", "otto"):
        assert "Only test:olga can say" in texts(await chat.press("Not done: let the run send it", person=person))
    assert "a person must say" in texts(await chat.say("resume", person="bob"))
    await chat.press("Done by hand", person="olga")
    assert shop.paid == []
    shop.faults = ["refuse"]  # a retry is not asked about again
    await chat.press("Not done: let the run send it", person="olga")
    await chat.advance(60)
    assert ((await chat.status()).state, shop.paid) == ("completed", ["mail"])


@pytest.mark.parametrize("way_round", ["rewind R1 start", "fork R1", "stop|resume"])
async def test_the_requester_has_no_way_round_that(chat, held, shop, way_round):
    await chat.press("Hand back", person="olga")
    for command in way_round.split("|"):
        await chat.say(command, person="bob")
    await chat.advance(600)
    assert ((await chat.status()).reason.cause, shop.keys) == ("unconfirmed", [])


@pytest.mark.parametrize("later", [False, True])
async def test_the_owner_can_release_them_all(chat, held, shop, later):
    await chat.say("handback R1" if later else "handback R1 send-all: nothing done", person="olga")
    await chat.advance(60)
    if later:
        await chat.press("Send this and all the rest", person="olga")
    assert shop.paid == [40, "mail"]


@pytest.fixture
async def held_with_one_in_doubt(app, chat, shop):
    """The mail is waiting for the payment's outcome, which nothing can look up."""

    @app.task("Refund")
    async def refund(run):
        async def mail():
            await run.sleep("grace", 1)
            await run.act("mail", shop.pay, "mail")

        await asyncio.gather(run.act("pay", shop.pay, 40, check=shop.find), mail())

    shop.faults = ["lose the request"]
    await chat.say("run refund", person="bob")
    await chat.advance(2)
    shop.look_up_is_down = True
    await chat.say("takeover", person="bob")


async def test_what_the_owner_released_is_not_asked_about_again(chat, held_with_one_in_doubt, shop):
    await chat.say("handback R1 send-all", person="olga")
    assert "needs confirming" not in texts(await chat.say("status", person="bob"))
    await chat.say("resolve R1 pay not-done", person="bob")
    assert ((await chat.status()).state, sorted(shop.paid, key=str)) == ("completed", [40, "mail"])


async def test_what_they_did_not_release_still_names_them_once_the_doubt_is_settled(chat, held_with_one_in_doubt, shop):
    await chat.say("handback R1", person="olga")
    await chat.say("resolve R1 pay done", person="olga")
    assert "mail (mail) has not been sent: test:olga may have done it" in texts(await chat.say("status", person="bob"))
    assert shop.paid == []


@pytest.mark.parametrize("idempotent", [False, True])
async def test_a_look_up_that_finds_nothing_does_not_resend_what_may_have_been_done_by_hand(
    app, chat, shop, idempotent
):
    @app.task("Refund")
    async def refund(run):
        await run.act("pay", shop.pay, 40, check=None if idempotent else shop.find, idempotent=idempotent)

    shop.faults = ["lose the request"]
    await chat.say("run refund", person="bob")
    await chat.say("takeover", person="bob")
    await chat.say("handback R1 paid by hand", person="olga")
    await chat.advance(3600)
    assert ((await chat.status()).state, len(shop.keys)) == ("blocked", 1)


async def test_a_release_counts_for_one_takeover_only(app, chat, shop):
    @app.task("Refund")
    async def refund(run):
        await run.act("pay", shop.pay, 40, attempts=1)

    shop.faults = ["refuse"] * 2
    await chat.say("run refund", person="bob")
    for operator, word in (("olga", "resolve R1 pay not-done"), ("otto", "note R1 paying by hand")):
        await chat.say("takeover R1", person="bob")
        await chat.say(word, person=operator)
        await chat.say("handback R1", person=operator)
    assert (len(shop.keys), (await chat.status()).releaser) == (2, "test:otto")
    assert (await chat.status()).reason.cause == "unconfirmed"


async def test_release_and_reassignment(chat, held):
    assert "is with test:olga, who decides" in texts(await chat.say("claim R1", person="otto"))
    assert "Only an operator" in texts(await chat.say("claim R1", person="bob"))
    assert "not listed as an operator" in texts(await chat.say("assign R1 test:bob", person="olga"))
    await chat.say("assign R1 me", person="otto")
    assert (await chat.status()).owner == "test:otto"
    [offer] = await chat.say("release", person="otto")
    assert ((await chat.status()).owner, offer.buttons) == (None, ["Claim"])
    assert "has waited 15 min" in texts(await chat.advance(900))
    await chat.say("assign R1 to test:olga", person="otto")
    assert (await chat.status()).owner == "test:olga"
    assert await chat.advance(86_400) == []


async def test_reminders_while_unclaimed_grow_further_apart(app, chat):
    @app.task("Ship")
    async def ship(run):
        await run.hand_over("Abroad")

    await chat.say("run ship")
    await chat.advance(600)
    await chat.crash()
    waits = [post.text.split("waited ")[1].split(" for")[0] for post in await chat.advance(4 * 3600)]
    assert waits == ["15 min", "30 min", "1 h", "2 h", "4 h"]


async def test_what_the_owner_does_is_on_record_under_their_name(app, chat, shop):
    @app.task("Refund", budget=Budget(steps=1))
    async def refund(run):
        await run.step("read", int)
        await run.act("pay", shop.pay, 40)

    await chat.say("run refund", person="bob")
    assert "Allow more: budget R1 steps=2" in texts(await chat.say("takeover R1 out of steps", person="bob"))
    for command in ("claim", "note called the bank", "budget R1 steps=5", "resolve R1 pay done RF-7"):
        await chat.say(command, person="olga")
        assert (await chat.status()).state == "held"
    assert "Closed by test:olga: not sent, paid in cash" in texts(
        await chat.say("close R1 not sent, paid in cash", person="olga")
    )
    by_owner = [event.kind async for event in chat.runtime.history("R1") if event.actor == "test:olga"]
    assert (by_owner, shop.keys) == (["claimed", "noted", "budget_raised", "resolved", "closed"], [])


async def test_a_failed_run_is_read_afresh_and_tried_again_on_hand_back(app, chat, shop):
    broken = [PermissionError("no access")]

    def read():
        if broken:
            raise broken.pop()

    @app.task("Work")
    async def work(run):
        await run.observe("order", shop.get_order, version_of=version)
        await run.step("read", read)

    await chat.say("run work", person="bob")
    assert "Put the cause right" in texts(await chat.press("Get an operator", person="bob"))
    assert shop.reads == 2
    await chat.say("handback", person="olga")
    assert (await chat.status()).state == "completed"


async def test_the_package_forbids_what_is_done_unapproved_or_out_of_date(app, chat, shop):
    @app.task("Refund {order}")
    async def refund(run, order: str, reason: str):
        await run.act("reserve", shop.pay, order)
        await run.observe("order", shop.get_order, version_of=version)
        await run.review("approve", "40", by="finance")

    await chat.say("run refund order=A7 reason=broken", person="bob")
    shop.order = {"version": 9}
    *_, package = await chat.say("takeover", person="bob")
    forbidden = package.text.partition("Forbidden actions")[2]
    assert "Inputs: order: A7; reason: broken" in package.text
    assert "Do not repeat reserve (A7): it is done → RF-1" in forbidden
    assert "none from finance that still counts" in forbidden and "(version 2 → 9)" in forbidden
    assert "held" in await kinds(chat)


@pytest.mark.parametrize(
    "talk",
    [
        "handback R1 send-all is not safe, I shipped by hand",
        "handback send all of the receipts to me first",
        "hand back is not safe until the bank replies",
        "交还之前我先查一下银行",
        "handback R1 not yet",
        "close R1 once the bank confirms",
    ],
)
async def test_the_owners_talk_moves_nothing(chat, held, talk):
    [question] = await chat.say(talk, person="olga")
    assert ((await chat.status()).state, len(question.buttons)) == ("held", 1)


async def test_a_plea_to_stop_reaches_the_owner_and_their_progress_reaches_the_requester(chat, held):
    await chat.say("please cancel it", person="bob")
    await chat.say("still working on it, any update from the customer?", person="olga")
    assert "Owner: test:olga" in texts(await chat.say("where is it now?", person="bob"))
    passed = [event.detail["to"] async for event in chat.runtime.history("R1") if event.kind == "passed_on"]
    assert passed == ["operators", "requester", "operators"]
