"""Stops and takeovers through the real SDKs."""

import asyncio

import pytest

from tests.support.chats import COLLEAGUE, MEMBER, OPERATOR
from tests.support.gate import Gate

SECOND_OPERATOR = 6
HEADINGS = ["Goal", "State", "Evidence", "Risks", "Remaining options", "Forbidden actions"]


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture(autouse=True)
def tasks(app, shop, gate):
    @app.task("Write five")
    async def five(run):
        run.plan("w1", "w2", "think", "w3", "w4", "w5")
        for number in range(1, 6):
            if number == 3:
                await run.step("think", gate)
            await run.act(f"w{number}", shop.pay, number)

    @app.task("Wait for {what}")
    async def wait(run, what: str = "it"):
        await run.wait_for("go")
        return f"Got {what}"

    @app.task("Refund 40")
    async def refund(run):
        await run.act("pay", shop.pay, 40, check=shop.find)


async def settled(chat, doing, *runs):
    async def settling():
        await doing
        await chat.settle(*runs or ["R1"])

    return await chat.posts_after(settling())


@pytest.mark.parametrize("how", ["button", "stop", "/stop R1", "please cancel it", "别做了"])
async def test_a_stop_after_write_2_of_5_shows_each_stage(chat, shop, gate, how):
    card = await chat.begin("five", gate)
    asked, stopping, report = await settled(chat, chat.press(card, "Stop") if how == "button" else chat.say(how))
    assert asked.text == "🛑 Stopping R1, as you asked. Nothing new will start."
    assert stopping.text == "R1 is stopping.\nCancelled: think"
    assert "Already happened, and not undone:\n• w1 (1): done → RF-1\n• w2 (2): done → RF-2" in report.text
    assert "Begun, not finished: think\nNever started: w3, w4, w5" in report.text
    assert (shop.paid, "Stopped" in card.text) == ([1, 2], True)
    gate.open()
    await settled(chat, chat.press(report, "Resume"))
    assert shop.paid == [1, 2, 3, 4, 5]


async def test_a_write_in_flight_is_awaited_and_listed_and_the_next_is_not_sent(app, chat, shop, gate):
    async def slow_pay(action):
        await gate()
        return await shop.pay(action, 40)

    @app.task("Refund and mail")
    async def both(run):
        run.plan("pay", "mail")
        await run.act("pay", slow_pay)
        await run.act("mail", shop.pay, "mail")

    await chat.begin("both", gate)
    await chat.say("stop")
    await chat.fake.post_with("Cannot be cancelled, so I am waiting for: pay (being sent)")
    status = await chat.ask("is it stopped?")
    assert "Stopping for" in status and "pay (being sent)" in status
    assert not any("Stopped" in text for post in chat.fake.posts for text in post.versions)
    gate.open()
    await chat.settle("R1")
    report = chat.fake.posts[-1].text
    assert "pay: done → RF-1" in report and "Never started: mail" in report and shop.paid == [40]


@pytest.mark.slow
async def test_a_stop_in_a_batch_of_500_counts_and_lists_and_a_resume_sends_the_rest(app, chat, shop, gate):
    async def send(action, number):
        if number == 212 and not gate.calls:
            await gate()
            shop.faults, shop.look_up_is_down = ["lose the answer"], True
        return await shop.pay(action, number)

    @app.task("Mail")
    async def mail(run):
        await run.each("mail", range(500), lambda run, number: run.act("send", send, number, check=shop.find), limit=1)

    await chat.begin("mail", gate)
    await chat.say("stop")
    gate.open()
    await chat.settle("R1")
    assert "mail (500 in all): 212 done, 1 unknown, 287 not begun" in (await chat.fake.post_with("Stopped, as")).text
    files = {name: content.decode() for post in chat.fake.posts for name, content in post.files.items()}
    assert files["R1-items.txt"].startswith("## mail: 1 unknown\n212\n\n## mail: 212 done\n0\n1\n")
    assert (
        "## mail: 287 untouched\n213\n" in files["R1-items.txt"] and files["R1-actions.txt"].count("→ id: RF-") == 212
    )
    shop.look_up_is_down = False
    await settled(chat, chat.say("resume"))
    assert shop.paid == list(range(500))


async def test_stop_a_and_start_b_at_once(chat, gate):
    await chat.begin("five", gate)
    await chat.send("stop")
    await chat.send("run wait what=B")
    await chat.settle("R1", "R2")
    await settled(chat, chat.runtime.signal("R2", "go"), "R2")
    texts = [post.text for post in chat.fake.posts]
    assert [text.split(" · ")[0] for text in texts if "Stopped, as" in text] == ["🛑 R1"]
    assert [text.split(" · ")[0] for text in texts if "Got B" in text] == ["🏁 R2"]


async def test_a_guess_or_a_choice_of_runs_asks_first(chat):
    await chat.run("wait what=pause")
    [question] = await chat.say("maybe we should stop this")
    assert (question.buttons, "has not been stopped" in question.text) == (["Stop"], True)
    await chat.run("wait what=deploy")
    [which] = await chat.say("pause")
    assert [run.state for run in await chat.runtime.runs()] == ["waiting", "waiting"]
    await settled(chat, chat.press(which, "Stop R2"), "R2")
    assert [run.state for run in await chat.runtime.runs()] == ["stopped", "waiting"]


async def test_an_operator_who_stops_it_from_elsewhere_gets_the_report_too(chat):
    await chat.run("wait")
    posts = await settled(chat, chat.say("stop R1", person=OPERATOR))
    reports = {post.chat for post in posts if f"Stopped, as {chat.fake.person(OPERATOR)} asked" in post.text}
    assert reports == {chat.fake.dm(MEMBER), chat.fake.dm(OPERATOR)}


async def test_operators_stop_everything_after_confirming_once(chat, clock):
    for person in (MEMBER, COLLEAGUE):
        await chat.run("wait", person=person)
    [old] = await chat.say("stop everything", person=OPERATOR)
    clock.advance(601)
    assert "over ten minutes old" in (await chat.press(old, "Stop them all", person=OPERATOR))[0].text
    [offer] = await chat.say("stop all", person=OPERATOR, chat=chat.group, mention=True)
    assert "Only an operator" in (await chat.press(offer, "Stop them all", person=MEMBER))[0].text
    assert {run.state for run in await chat.runtime.runs()} == {"waiting"}
    await settled(chat, chat.press(offer, "Stop them all", person=OPERATOR), "R1", "R2")
    await chat.run("wait")
    assert "Nothing more was stopped" in (await chat.press(offer, "Stop them all", person=OPERATOR, stale=True))[0].text
    assert [run.state for run in await chat.runtime.runs()] == ["waiting", "stopped", "stopped"]
    await settled(chat, chat.say("stop everything"), "R3")  # a member's own run still stops
    assert (await chat.runtime.status("R3")).state == "stopped"


@pytest.mark.slow
async def test_a_takeover_from_the_claim_to_the_hand_back(chat, shop, clock):
    fake, desk = chat.fake, chat.fake.group(8)
    chat.settings["roles"]["operator"].append(fake.person(SECOND_OPERATOR))
    chat.settings["channels"] = {"operator": desk}
    for person in (OPERATOR, SECOND_OPERATOR):
        fake.join(desk, person)
    shop.faults, shop.look_up_is_down = ["lose the request"], True
    await chat.run("refund")
    posts = await settled(chat, chat.say("get me a human"))
    card, package = [post for post in posts if post.chat == desk]
    assert [line for line in package.text.splitlines() if line in HEADINGS] == HEADINGS
    assert (
        f"Do not send pay (40) again: it may have taken effect. Look it up by the reference {shop.keys[0]}"
        in package.text
    )
    assert (
        fake.person(SECOND_OPERATOR) in card.text
        and "It has stopped. The operators have been told" in (await fake.post_with("I will say who")).text
    )

    presses = [await fake.press(card, "Claim", person=person) for person in (OPERATOR, SECOND_OPERATOR)]
    await asyncio.gather(*map(fake.acknowledged, presses))
    await chat.settle("R1")
    owner = (await chat.runtime.status("R1")).owner
    winner = OPERATOR if owner == fake.person(OPERATOR) else SECOND_OPERATOR
    assert (card.buttons, f"Claimed by {owner}" in card.text) == ([], True)
    assert sum("who decides. Nothing changed" in post.text for post in fake.posts) == 1
    await fake.post_with(f"R1 is now with {owner}", chat=fake.dm(MEMBER))

    await chat.restart()
    shop.look_up_is_down = False
    clock.advance(3600)
    [passed] = [post for post in await chat.say("the customer is on the phone @channel") if post.chat == desk]
    assert "the customer is on the phone" in passed.text and chat.fake.person(OPERATOR) in passed.notified
    assert not any("channel" in each for each in passed.pings)
    assert card.ref in (passed.thread, passed.reply_to)
    answers = await chat.say("Paying it by hand now", person=winner, reply_to=passed)
    assert any(post.chat == fake.dm(MEMBER) and "Paying it by hand now" in post.text for post in answers)
    await chat.say("who is on call", person=OPERATOR + SECOND_OPERATOR - winner, reply_to=passed)
    assert not any("who is on call" in post.text for post in fake.posts)

    posts = await settled(chat, chat.say("hand back: paid it myself", person=winner, reply_to=passed))
    [question] = [post for post in posts if post.chat == desk and "Done by hand" in post.buttons]
    assert "Handed back by" in card.text and len(shop.keys) == 1
    await settled(chat, chat.press(question, "Done by hand", person=winner))
    assert ((await chat.runtime.status("R1")).state, len(shop.keys)) == ("completed", 1)


async def test_with_no_channel_it_says_so_and_posts_where_the_run_is(chat):
    await chat.run("wait")
    posts = await settled(chat, chat.say("转人工"))
    packages = {post.chat for post in posts if "No operators' channel is set" in post.text and "Risks" in post.text}
    assert packages == {chat.fake.dm(OPERATOR)}
    assert "R1" in await chat.ask("runs waiting", person=OPERATOR)
    await chat.say("claim", person=OPERATOR)
    assert not any("Claim" in post.buttons for post in posts)
    relayed = await chat.say("which order is this about", person=OPERATOR)
    assert {post.chat for post in relayed} == {chat.fake.dm(MEMBER), chat.fake.dm(OPERATOR)}


@pytest.mark.parametrize("configured", [False, True])
async def test_a_run_that_stays_blocked_goes_to_the_operators_if_so_configured(chat, shop, clock, configured):
    chat.settings |= {"channels": {"operator": chat.group}, "takeover": {"after_minutes": 30} if configured else {}}
    shop.faults, shop.look_up_is_down = ["lose the answer"], True
    await chat.run("refund")
    clock.advance(29 * 60)
    await chat.restart()
    assert (await chat.settle("R1")).state == "blocked"
    clock.advance(60)
    assert (await chat.settle("R1")).state == ("held" if configured else "blocked")
    assert any("automatically, after 30 min" in post.text for post in chat.fake.posts) == configured


async def test_stop_all_names_no_private_run_in_a_shared_chat(telegram):
    await telegram.run("wait what=layoffs")
    offer = await telegram.ask("stop all", person=OPERATOR, chat=telegram.group, mention=True)
    assert "Stop the one run" in offer and "layoffs" not in offer


async def test_operators_are_heard_in_the_packages_thread_without_addressing_the_bot(slack):
    slack.settings["roles"]["operator"].append(slack.fake.person(SECOND_OPERATOR))
    slack.settings["channels"] = {"operator": slack.group}
    for person in (OPERATOR, SECOND_OPERATOR):
        slack.fake.join(slack.group, person)
    await slack.run("wait")
    [card] = [post for post in await settled(slack, slack.say("takeover")) if "Claim" in post.buttons]
    [question] = await slack.say("I'll take it", person=OPERATOR, reply_to=card)
    assert question.buttons == ["Claim"]
    await slack.say(f"assign R1 {slack.fake.handle(SECOND_OPERATOR)}", person=OPERATOR, reply_to=card)
    assert (await slack.runtime.status("R1")).owner == slack.fake.person(SECOND_OPERATOR)
