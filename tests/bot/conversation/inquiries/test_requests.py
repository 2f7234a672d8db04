"""A request in everyday words is shown with a button, and only the button acts."""

import pytest

pytestmark = pytest.mark.slow


async def goals(company):
    return [run.goal for run in await company.runtime.runs()][:-8]


@pytest.mark.parametrize(
    ("message", "goal"),
    [
        ("refund 30 on order 1020", "Refund 30 on order 1020"),
        ("refund order=1020 amount=30", "Refund 30 on order 1020"),
        ("给订单 1020 退款三十元", "Refund 30 on order 1020"),
        ("deploy v2 to staging", "Deploy v2 to staging"),
        ("部署 v2 到测试环境", "Deploy v2 to staging"),
        ("run the backup again", "Back up the database"),
    ],
)
async def test_a_request_is_shown_filled_in_and_starts_nothing(company, message, goal):
    offer = await company.ask(message)
    assert f"“{goal}”" in offer.text.partition("\n")[0] and offer.buttons[0] in ("Start", "启动")
    assert await goals(company) == []


async def test_start_starts_one_run_however_often_it_is_pressed(company):
    offer = await company.ask("deploy v2 to staging")
    await company.press("Start", offer, person="me")
    again = await company.press("Start", offer, person="me")
    assert "That was started already, as R9." in again[-1].text
    assert await goals(company) == ["Deploy v2 to staging"]


async def test_an_offer_is_for_its_asker_and_ends(company):
    offer, dropped = await company.ask("deploy v2 to staging"), await company.ask("deploy v3 to staging")
    await company.press("Cancel", dropped, person="me")
    assert "has ended" in (await company.press("Start", dropped, person="me"))[-1].text
    assert "is for test:me" in (await company.press("Start", offer, person="sam"))[-1].text
    company.clock.advance(3601)
    assert "has expired" in (await company.press("Start", offer, person="me"))[-1].text
    assert await goals(company) == []


async def test_a_changed_offer_replaces_the_first(company):
    first = await company.ask("refund 30 on order 1020")
    await company.press("Change", first, person="me")
    assert "“Refund 45 on order 1020”" in (await company.ask("amount 45")).text
    assert "has changed since" in (await company.press("Start", first, person="me"))[0].text
    await company.press("Start", person="me")
    assert await goals(company) == ["Refund 45 on order 1020"]


async def test_what_a_request_lacks_is_asked_for(company):
    asked = await company.ask("please deploy v2")
    assert asked.buttons == ["staging", "production", "Cancel"]
    assert "Start “Deploy v2 to production”?" in (await company.ask("production")).text


async def test_a_request_that_repeats_a_payment_says_so(company):
    offer = await company.ask("refund 1009 again")
    assert "R2 is the same request" in offer.text and "does it all again" in offer.text


@pytest.mark.parametrize(
    ("message", "run", "button"),
    [
        ("looks good, send the newsletter", "R6", "Approve"),
        ("approve the newsletter", "R6", "Approve"),
        ("批准", "R6", "批准"),
        ("I checked, it went through", "R5", "It happened"),
        ("我查过了，1017 的钱已经退了", "R5", "已生效"),
        ("发票同步重试一下", "R3", "继续"),
        ("resume the reindex", "R4", "Resume"),
        ("kill the import, wrong file", "R8", "Stop"),
    ],
)
async def test_a_loose_decision_is_offered_and_not_made(company, message, run, button):
    before, offer = await company.states(), await company.ask(message)
    assert run in offer.text and button in offer.buttons
    assert await company.states() == before


@pytest.mark.parametrize("message", ["ping me when the import finishes", "跑完了告诉我"])
async def test_asking_to_be_told_follows_the_run(company, message):
    assert "R8" in (await company.ask(message)).text
    assert "no longer follow R8" in (await company.ask("unfollow")).text


async def test_a_nudge_goes_to_the_run_that_waits_for_that_person(company):
    posts = await company.say("nudge dana", person="me", wait=False)
    assert [post.mentions for post in posts if post.mentions] == [["dana"]] and "R7" in posts[-1].text


@pytest.mark.parametrize("word", ["cancel", "cancel that", "取消", "no"])
async def test_cancel_under_an_offer_drops_the_offer_and_stops_no_run(company, word):
    before, offer = await company.states(), await company.ask("deploy v2 to staging")
    assert "Nothing was started" in (await company.ask(word)).text
    assert "has ended" in (await company.press("Start", offer, person="me"))[-1].text
    assert await company.states() == before


async def test_an_offer_can_be_amended_and_yes_does_not_start_it(company):
    await company.ask("refund 30 on order 1020")
    for reply in ("actually make it 15", "yes"):
        assert "Start “Refund 15 on order 1020”?" in (await company.ask(reply)).text
    assert await goals(company) == []


async def test_a_new_request_keeps_nothing_of_an_unfinished_one(company):
    assert "“Refund 25 on order 8002”" in (await company.ask("refund order 7001", "refund 25 on order 8002")).text
    assert "“Deploy v2 to staging”" in (await company.ask("deploy v1", "deploy v2 to staging")).text


async def test_what_a_request_rules_out_is_not_offered(company):
    assert "“Deploy v5 to staging”" in (await company.ask("deploy v5 to staging, not production")).text
    assert "I cannot start it at a later time" in (await company.ask("deploy v5 to staging tomorrow at 9")).text
    for message in ("don't deploy v4 to production", "不要部署v4到生产"):
        assert not {"Start", "启动"} & set((await company.ask(message)).buttons)


async def test_a_run_in_one_environment_is_no_answer_about_another(company):
    await company.press("Start", await company.ask("deploy v2 to staging"), person="me")
    assert "Yes" in (await company.ask("is v2 live in staging?")).text
    assert "I have no run that mentions" in (await company.ask("is v2 live in production?")).text


async def test_only_a_plain_request_sends_a_reminder(company):
    for message in (
        "别催法务了",
        "我已经催过法务了",
        "明天再催法务",
        "nudge legal tomorrow",
        "chase the client about the contract",
    ):
        assert not any(post.mentions for post in await company.say(message, person="me", wait=False)), message


async def test_a_control_on_it_is_not_given_to_another_run_than_the_one_just_discussed(company):
    before, asked = await company.states(), await company.ask("who stopped the reindex?", "resume it")
    assert "Resume R4?" in asked.text and await company.states() == before
