"""`remind` through the real SDKs."""

import asyncio
from typing import Literal

import pytest

from handrail.bot.delivery.audiences import Audiences
from handrail.bot.delivery.reminders import INTERVAL, Reminders
from handrail.bot.wording.catalogue import Words
from handrail.bot.wording.reminders import remind_button
from handrail.storage.tables import runs
from handrail.testing import Chat
from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, OPERATOR

SECOND_IN_FINANCE = 5


@pytest.fixture(autouse=True)
def tasks(app):
    @app.task("Refund order {order}")
    async def refund(run, order: str = "A", quorum: int = 1, size: int = 1, by: str = "finance"):
        await run.review("approve", {"note": "x" * size}, by=by, quorum=quorum)

    @app.task("Paint the fence")
    async def paint(run):
        return await run.ask("blue", "Blue?", bool)

    @app.task("Pay the invoice")
    async def pay(run):
        def send(action):
            raise TimeoutError("no answer")

        await run.act("pay", send)

    @app.task("Sleep")
    async def nap(run):
        await run.sleep("nap", 3600)

    @app.task("Check five things")
    async def five(run):
        await asyncio.gather(*(run.review(f"check {n}", {"n": n}, by="finance") for n in range(5)))


async def remind(chat, text="remind", /, **how):
    """The reminders, and the reply."""
    posts = await chat.say(text, **how)
    reminders = [post for post in posts if post.notified]
    [reply] = [post for post in posts if not post.notified]
    return reminders, reply


async def test_only_those_who_have_yet_to_approve_are_reminded_and_they_can_approve_there(chat):
    second = chat.fake.person(SECOND_IN_FINANCE)
    chat.settings["roles"]["finance"] += [second, chat.fake.person(MEMBER)]
    posts = await chat.run("refund quorum=2")
    [card] = [post for post in posts if post.chat == chat.fake.dm(FINANCE)]
    await chat.press(card, "Approve", person=FINANCE)
    [reminder], reply = await remind(chat)
    assert (reminder.chat, reminder.notified) == (chat.fake.dm(SECOND_IN_FINANCE), [second])
    assert f"reminder to {second}." in reply.text
    await chat.press(reminder, "Approve", person=SECOND_IN_FINANCE)
    assert ((await chat.settle("R1")).state, reminder.buttons) == ("completed", [])


async def test_in_a_roles_channel_it_goes_under_the_review(chat):
    chat.settings["channels"] = {"finance": chat.group}
    chat.fake.join(chat.group, FINANCE)
    [card] = [post for post in await chat.run("refund") if post.chat == chat.group]
    [reminder], _ = await remind(chat, "remind finance")
    assert (reminder.chat, reminder.reply_to, reminder.notified) == (chat.group, card.ref, [chat.fake.person(FINANCE)])


async def test_the_rate_holds_for_everyone_and_across_a_restart(chat):
    await chat.run("refund")
    await remind(chat)
    await chat.restart()
    chat.clock.advance(300)
    none, reply = await remind(chat, "remind R1", person=OPERATOR)
    assert none == [] and "5 min ago" in reply.text and "again in 10 min" in reply.text
    chat.clock.advance(INTERVAL - 300)
    [reminder], reply = await remind(chat, "催一下")
    assert "15 min" in reminder.text and "发出提醒" in reply.text


async def test_long_content_is_not_approved_unseen(chat):
    await chat.run("refund size=1000")
    [reminder], _ = await remind(chat)
    assert reminder.buttons == ["Review"]


async def test_the_person_who_was_asked_a_question_gets_it_again(chat):
    await chat.run("paint", chat=chat.group, mention=True)
    [reminder], _ = await remind(chat, "remind them", chat=chat.group, mention=True, person=COLLEAGUE)
    assert "Blue?" in reminder.text and reminder.notified == [chat.fake.person(MEMBER)]
    await chat.press(reminder, "Yes")
    assert (await chat.settle("R1")).result is True


async def test_someone_who_is_awaited_themselves_gets_the_buttons(chat):
    await chat.run("paint")
    none, reply = await remind(chat)
    assert none == [] and "waiting for you" in reply.text and reply.buttons == ["Yes", "No"]


async def test_the_operators_are_reminded_of_a_blocked_run(chat):
    await chat.run("pay")
    [reminder], _ = await remind(chat)
    assert (reminder.chat, reminder.notified) == (chat.fake.dm(OPERATOR), [chat.fake.person(OPERATOR)])
    await chat.press(reminder, "It happened", person=OPERATOR)
    assert (await chat.settle("R1")).state == "completed"


async def test_the_operators_are_reminded_of_a_takeover_and_then_its_owner_alone(chat):
    chat.settings["roles"]["operator"].append(chat.fake.person(COLLEAGUE))
    chat.settings["channels"] = {"operator": chat.group}
    for person in (OPERATOR, COLLEAGUE):
        chat.fake.join(chat.group, person)
    await chat.run("nap")
    await chat.say("takeover R1 please look")
    await chat.settle("R1")
    [reminder], _ = await remind(chat, "remind R1")
    assert reminder.notified == [chat.fake.person(COLLEAGUE), chat.fake.person(OPERATOR)]
    await chat.press(reminder, "Claim", person=OPERATOR)
    [reminder], _ = await remind(chat, "remind R1")
    assert (reminder.chat, reminder.notified) == (chat.group, [chat.fake.person(OPERATOR)])


async def test_it_does_not_claim_to_have_reminded_someone_whom_it_cannot_reach(chat):
    chat.fake.remove_chat(chat.fake.dm(FINANCE))
    await chat.run("refund")
    none, reply = await remind(chat)
    assert none == [] and "could not remind" in reply.text and "have sent" not in reply.text


async def test_nobody_is_reminded_of_a_run_that_the_asker_may_not_see(chat):
    await chat.run("refund")
    none, reply = await remind(chat, "remind R1", person=COLLEAGUE)
    assert none == [] and "Refund" not in reply.text


@pytest.fixture
async def team(app):
    async with Chat(app, roles={"finance": ["fay"], "member": ["max"]}) as chat:
        yield chat


@pytest.mark.parametrize(("task", "says"), [("nap", "not waiting for anyone"), ("refund by=legal", "nobody who could")])
async def test_it_says_when_there_is_nobody_to_remind(team, task, says):
    await team.say(f"run {task}", person="max")
    [reply] = await team.say("remind", person="max")
    assert says in reply.text and reply.mentions == []


async def test_a_bare_remind_means_the_run_that_waits_for_someone_else(team):
    for task in ("refund", "nap", "paint"):
        await team.say(f"run {task}", person="max")
    reminder, reply = await team.say("nudge", person="max")
    assert reminder.mentions == ["fay"] and "R1" in reply.text


@pytest.mark.parametrize(
    "text", ["remind me to buy milk", "remind everyone to eat", "提醒大家开会", "提醒了吗", "催款", "remind?"]
)
async def test_other_talk_reminds_nobody(team, text):
    await team.say("run refund", person="max")
    assert [post.mentions for post in await team.say(text, person="max")] == [[]]


async def test_many_open_reviews_are_reminded_of_a_few_at_a_time(team):
    await team.say("run five", person="max")
    *first, reply = await team.say("remind", person="max")
    assert len(first) == 3 and "2 more" in reply.text
    *rest, reply = await team.press("Remind them", person="max")
    assert (len(rest), reply.buttons) == (2, [])


async def test_the_button_is_offered_only_when_someone_else_is_awaited(team):
    await team.say("run refund", person="max")
    status, people = await team.status(), team._service.people
    offered = [remind_button(Words("en", 0, f"test:{name}", people), status) for name in ("max", "fay")]
    assert [[button.label for button in buttons] for buttons in offered] == [["Remind them"], []]


async def test_a_request_that_is_handled_again_after_a_crash_sends_nothing_more(team):
    await team.say("run refund", person="max")
    audiences, now = Audiences(team._service.people, "en", "", platforms=["test"]), team.clock.now()

    def send(tx):
        return Reminders(tx, audiences, runs.get(tx, 1), "test:max", now).send("one message")

    first, again = await team._store.write(send), await team._store.write(send)
    await team.settle()
    assert first == again and [post.mentions for post in team.posts if "reminder from" in post.text] == [["fay"]]


async def test_a_mention_picks_the_run_that_waits_for_that_person(slack):
    await slack.run("refund")
    await slack.run("pay")
    [reminder], reply = await remind(slack, f"remind {slack.fake.handle(FINANCE)}")
    assert reminder.notified == [slack.fake.person(FINANCE)] and "R1" in reply.text


@pytest.mark.parametrize("word", ["remind", "follow"])
async def test_the_word_alone_still_answers_a_question_that_offers_it(app, word):
    @app.task("Chase the debtor")
    async def chase(run):
        return await run.ask("how", "What now?", Literal["remind", "follow"])

    async with Chat(app) as chat:
        await chat.say("run chase")
        await chat.say(word)
        assert (await chat.status()).result == word
