"""A review that nobody decides goes to a second role too."""

import pytest

from handrail.bot.access.people import People
from handrail.bot.cli.doctor import roles
from handrail.bot.settings.schema import Settings
from handrail.runtime.app import tasks_of
from handrail.testing import Chat
from tests.support.teams import kinds, texts

ROLES = {"member": ["bob"], "finance": ["fay"], "manager": ["max", "mia"], "operator": ["olga"]}
TERMS = {"by": "finance", "escalate_after": 900, "escalate_to": "manager"}


@pytest.fixture
async def chat(app):
    async with Chat(app, roles=ROLES) as chat:
        yield chat


def refunds(app, shop, **terms):
    @app.task("Refund")
    async def refund(run):
        approval = await run.review("approve", {"amount": 40}, **TERMS | terms)
        await run.sleep("cool off", 60)
        await run.act("pay", shop.pay, 40, check=shop.find)
        return approval.by


async def version(chat):
    return (await chat.status()).waiting_for[0].review.id


async def test_the_second_role_sees_and_decides_only_once_it_is_asked(app, chat, shop):
    refunds(app, shop)
    await chat.say("run refund", person="bob", private=True)
    assert "(finance). Nothing changed." in texts(await chat.say(f"approve {await version(chat)}", person="max"))
    assert "R1" not in texts(await chat.say("what needs me", person="max", private=True))
    await chat.advance(899)
    await chat.crash()
    assert "review_escalated" not in await kinds(chat)
    await chat.advance(1)
    await chat.restart()
    await chat.advance(3600)
    assert (await kinds(chat)).count("review_escalated") == 1
    assert "R1" in texts(await chat.say("what needs me", person="max", private=True))
    waiting = texts(await chat.say("who is R1 waiting on?", person="max", private=True))
    assert "test:fay, you or test:mia (finance or manager)" in waiting
    await chat.say("review", person="max", private=True)
    await chat.press("Approve", person="max", private=True)
    await chat.advance(60)
    assert ((await chat.status()).result, shop.paid) == (["test:max"], [40])


async def test_the_requester_stays_barred_and_an_approver_must_keep_either_role(app, chat, shop):
    refunds(app, shop)
    await chat.say("run refund", person="max")
    await chat.advance(900)
    assert "someone else must decide" in texts(await chat.press("Approve", person="max"))
    await chat.press("Approve", person="mia")
    chat._settings.roles["manager"].remove("test:mia")
    await chat.restart()
    assert "no longer in finance or manager" in texts(await chat.advance(60))
    assert ((await chat.status()).reason.cause, shop.paid) == ("approver_lost", [])


async def test_reminders_keep_their_times_and_a_stopped_run_escalates_when_it_goes_on(app, chat, shop):
    refunds(app, shop, remind=600)
    await chat.say("run refund", person="bob")
    await chat.say("run refund", person="bob")
    await chat.say("stop R2", person="bob")
    began = chat.clock.now()
    await chat.advance(1300)
    later = [(event.kind, event.at - began) async for event in chat.runtime.history("R1") if event.at > began]
    assert later == [("review_reminded", 600), ("review_escalated", 900), ("review_reminded", 1200)]
    assert "review_escalated" not in await kinds(chat, "R2")
    await chat.say("resume R2", person="bob")
    assert "review_escalated" in await kinds(chat, "R2")


async def test_the_card_warns_at_once_if_nobody_has_the_second_role(app, chat, shop):
    refunds(app, shop, escalate_to="manger")
    assert "nobody who could approve it has the role manger" in texts(await chat.say("run refund", person="bob"))


def test_doctor_finds_a_second_role_that_nobody_has(app):
    @app.task("Refund")
    async def refund(run):
        await run.review("approve", 40, by="finance", allow_self=True, escalate_after=60, escalate_to="manger")

    people = People({"finance": ["slack:U1"], "operator": ["slack:U2"]})
    takeover = {"escalate_after_minutes": 15, "escalate_to": "lead"}
    settings = Settings(slack={"bot_token": "xoxb-1", "app_token": "xapp-1"}, takeover=takeover)
    found = list(roles.check(settings, people, tasks_of(app), []))
    assert any("Takeovers escalate to lead, and nobody has that role" in str(each) for each in found)
    [error] = [each for each in found if "manger" in str(each)]
    assert "error" in str(error) and "escalates to manger, and nobody has that role" in str(error)


@pytest.mark.parametrize(
    ("terms", "complaint"),
    [
        ({"escalate_to": None}, "has escalate_after and no escalate_to"),
        ({"escalate_after": None}, "has escalate_to and no escalate_after"),
        ({"escalate_to": "finance"}, "Name a second role"),
        ({"expires": 900}, "shorter than expires"),
    ],
)
async def test_an_escalation_that_could_never_happen_is_refused(app, runtime, shop, terms, complaint):
    refunds(app, shop, **terms)
    status = await runtime.wait(await runtime.start("refund"))
    assert status.state == "failed" and complaint in status.reason.detail["message"]
