"""`follow` and `unfollow` through the real SDKs."""

import pytest

from handrail import Schedule
from handrail.storage.tables import retention, runs
from handrail.testing import Chat
from tests.support.chats import COLLEAGUE, FINANCE, MEMBER, OPERATOR, STRANGER

PROMISE = "I will tell you here when it is done"


@pytest.fixture
def trouble():
    return []


@pytest.fixture(autouse=True)
def tasks(app, trouble):
    @app.task("Import the {what}")
    async def load(run, what: str = "customers"):
        await run.wait_for("go")
        if trouble:
            raise trouble.pop()
        return "42 rows"

    @app.task("Pay the invoice")
    async def pay(run):
        def send(action):
            raise TimeoutError("no answer")

        await run.wait_for("go")
        await run.act("pay", send)


async def go(chat, run="R1"):
    async def going():
        await chat.runtime.signal(run, "go")
        await chat.settle(run)

    return await chat.posts_after(going())


def within(posts, chat):
    return [post for post in posts if post.chat == chat]


async def test_the_outcome_is_posted_once_where_it_was_asked_across_a_restart(chat):
    await chat.run("load")
    for _ in range(2):
        assert PROMISE in await chat.ask("follow R1", person=OPERATOR)
    await chat.restart()
    [outcome] = within(await go(chat), chat.fake.dm(OPERATOR))
    assert "42 rows" in outcome.text and outcome.notified == []
    assert await chat.posts_after(chat.restart()) == []


async def test_a_chat_that_is_told_anyway_gets_one_message_that_notifies_its_followers(chat):
    await chat.run("load", chat=chat.group, mention=True)
    for person in (COLLEAGUE, FINANCE):
        await chat.say("follow the import", chat=chat.group, mention=True, person=person)
    [outcome] = await go(chat)
    assert "42 rows" in outcome.text
    assert outcome.notified == [chat.fake.person(COLLEAGUE), chat.fake.person(FINANCE)]


async def test_following_ones_own_run_in_private_adds_no_message(chat):
    await chat.run("load")
    assert PROMISE in await chat.ask("follow")
    [outcome] = await go(chat)
    assert "42 rows" in outcome.text


async def test_in_another_shared_chat_it_replies_to_the_request_in_its_language(chat):
    await chat.run("load")
    asked = await chat.send("关注 R1", chat=chat.group, mention=True)
    await chat.service.catch_up()
    [outcome] = within(await go(chat), chat.group)
    assert (outcome.reply_to, outcome.notified) == (asked.ref, [chat.fake.person(MEMBER)])
    assert "42 rows" in outcome.text and "你关注的任务" in outcome.text


async def test_a_follower_hears_of_a_failure_and_then_of_the_end(chat, trouble):
    trouble.append(ValueError("the file is empty"))
    await chat.run("load")
    await chat.say("follow R1", person=OPERATOR)
    [failure] = within(await go(chat), chat.fake.dm(OPERATOR))
    assert "the file is empty" in failure.text
    await chat.runtime.resume("R1")
    [end] = within(await chat.posts_after(chat.settle("R1")), chat.fake.dm(OPERATOR))
    assert "42 rows" in end.text


@pytest.mark.parametrize("how", ["blocked", "stopped", "held"])
async def test_a_follower_hears_when_the_run_halts(chat, how):
    await chat.run("pay")
    await chat.say("follow R1", chat=chat.group, mention=True)
    before = len(chat.fake.posts)
    control = {"blocked": lambda run: chat.runtime.signal(run, "go"), "stopped": chat.runtime.stop}
    await control.get(how, chat.runtime.takeover)("R1")
    assert (await chat.settle("R1")).state == how
    [news] = within(chat.fake.posts[before:], chat.group)
    assert "R1" in news.text and news.notified == [chat.fake.person(MEMBER)]


async def test_a_run_that_began_in_no_chat_can_be_followed(chat):
    await chat.start()
    await chat.settle(await chat.runtime.start("load", {}))
    await chat.say("follow R1", person=OPERATOR)
    [outcome] = await go(chat)
    assert outcome.chat == chat.fake.dm(OPERATOR) and "42 rows" in outcome.text


async def test_following_a_run_that_has_ended_gives_its_outcome_at_once(chat, trouble):
    await chat.run("load")
    await go(chat)
    assert "42 rows" in await chat.ask("follow R1")
    trouble.append(ValueError("the file is empty"))
    await chat.run("load")
    await go(chat, "R2")
    reply = await chat.ask("follow R2", person=OPERATOR)
    assert "the file is empty" in reply and "If it goes on" in reply and PROMISE not in reply


async def test_only_someone_who_may_see_the_run_can_follow_it(chat):
    await chat.run("load")
    for person in (COLLEAGUE, STRANGER):
        assert "Import" not in await chat.ask("follow R1", person=person)
    assert [post.chat for post in await go(chat)] == [chat.fake.dm(MEMBER)]


@pytest.mark.parametrize("person", [COLLEAGUE, STRANGER])
async def test_someone_who_has_lost_the_right_to_see_it_is_not_told(chat, person):
    await chat.run("load")
    await chat.say(f"grant {chat.fake.person(person)} operator", person=OPERATOR)
    assert PROMISE in await chat.ask("follow R1", person=person)
    await chat.say(f"revoke {chat.fake.person(person)} operator", person=OPERATOR)
    assert [post.chat for post in await go(chat)] == [chat.fake.dm(MEMBER)]


async def test_with_several_runs_it_asks_which_and_the_buttons_follow_and_unfollow(chat):
    await chat.run("load what=orders")
    await chat.run("load what=customers")
    [which] = await chat.say("follow", person=OPERATOR)
    [promise] = await chat.press(which, "Follow R1", person=OPERATOR)
    assert "orders" in promise.text
    [ended] = await chat.press(promise, "Unfollow", person=OPERATOR)
    assert "no longer follow R1" in ended.text
    assert within(await go(chat), chat.fake.dm(OPERATOR)) == []


async def test_unfollow_means_what_the_person_follows(app):
    async with Chat(app) as chat:
        for what in ("orders", "customers", "prices"):
            await chat.say(f"run load what={what}")
        await chat.say("follow the customers")
        assert "no longer follow R2" in (await chat.say("unfollow"))[0].text
        assert "not following any" in (await chat.say("unfollow"))[0].text
        assert len(await chat.say("follow R1 R3")) == 2
        assert (await chat.say("unfollow"))[0].buttons == ["Unfollow R3", "Unfollow R1"]
        assert "R3、R1" in (await chat.say("取消关注全部"))[0].text
        await chat.runtime.signal("R1", "go")
        assert [post.mentions for post in await chat.settle()] == [[]]


@pytest.mark.parametrize("text", ["follow up with the customer", "follow-up", "关注了吗"])
async def test_other_talk_follows_nothing(app, text):
    async with Chat(app) as chat:
        await chat.say("run load")
        await chat.say(text)
        assert "not following any" in (await chat.say("unfollow"))[0].text


async def test_a_group_that_becomes_a_supergroup_keeps_its_followers(telegram):
    chat, moved = telegram, telegram.fake.group(2)
    await chat.run("load", chat=chat.group, mention=True)
    await chat.say("follow", chat=chat.group, mention=True, person=COLLEAGUE)
    chat.fake.migrate(chat.group, moved)
    await chat.say("status", chat=chat.group, mention=True)
    [outcome] = await go(chat)
    assert (outcome.chat, outcome.notified) == (moved, [chat.fake.person(COLLEAGUE)])


async def test_a_quiet_schedules_unchanged_result_still_reaches_its_follower(app):
    @app.task("Check the disk", schedule=Schedule("0 * * * *"))
    async def disk(run):
        await run.sleep("measure", 600)
        return "half full"

    async with Chat(app) as chat:
        while len(await chat.runtime.runs()) < 2:
            await chat.advance(300)
        await chat.say("follow R2")
        [outcome] = await chat.advance(600)
        assert "half full" in outcome.text and len(outcome.mentions) == 1


async def test_retention_removes_a_run_that_was_followed_and_reminded_of(chat):
    await chat.run("pay")
    await go(chat)
    for text in ("follow", "remind", "resolve R1 pay skip"):
        await chat.say(text)
    await chat.settle("R1")
    assert await chat.store.write(lambda tx: retention.runs_ended_before(tx, chat.clock.now() + 1, 10)) == 1
    assert await chat.store.read(lambda tx: runs.find(tx, 1)) is None
