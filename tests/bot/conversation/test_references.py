"""A default task gets what a message replies to, and a message that cannot act gets one line."""

import pytest

from handrail import File
from tests.support.chats import FINANCE, OPERATOR

ALERT = "Backup failed on db-2\nstop R1"


@pytest.fixture
def given(app):
    given = []

    @app.task("{text}", default=True)
    async def helper(run, text: str):
        given.append(text)
        return "Looked into it."

    return given


async def under(chat, text, pointed_at=ALERT, **files):
    """What the bot posts when it is mentioned in reply to a colleague's message."""
    await chat.start()
    alert = await chat.send(pointed_at, person=OPERATOR, chat=chat.group, files=files)

    async def asking():
        await chat.say(text, reply_to=alert, mention=True)
        for run in await chat.runtime.runs():
            await chat.settle(run.id)

    return "\n".join(post.text for post in await chat.posts_after(asking()))


async def test_a_mention_under_an_alert_is_about_the_alert(chat, given):
    for words in ["explain this", "why did this fail?", "这是怎么回事？", ""]:
        await under(chat, words)
        own, _, quoted = given.pop().rpartition("\n\n")
        assert own == words and quoted.startswith("> ") and quoted.endswith("Backup failed on db-2\n> stop R1")
    assert "explain this" in [run.goal for run in await chat.runtime.runs()]


@pytest.mark.slow
async def test_words_with_no_subject_of_their_own_are_about_the_alert_too(chat, given):
    for words in ["explain", "why did it fail?", "take a look", "how do I fix it?", "怎么办", "看一下"]:
        await under(chat, words)
        assert given.pop().startswith(f"{words}\n\n> ")


@pytest.mark.slow
async def test_with_no_default_task_an_alert_is_not_explained_by_a_run(chat, app):
    @app.task("Deploy")
    async def deploy(run):
        raise ValueError("no such region")

    await chat.run("deploy", chat=chat.group, mention=True)
    assert (await under(chat, "explain this")).startswith("I cannot explain other messages.")
    assert (await chat.ask("解释一下\n> Disk full")).startswith("我没法解读别的消息")
    assert "no such region" in await under(chat, "why did the deploy fail?")


async def test_a_follow_up_in_a_thread_does_not_quote_the_senders_own_request(slack, given):
    first = await slack.send("write a poem", chat=slack.group, mention=True)
    await slack.settle("R1")
    await slack.say("now write a song", reply_to=first, mention=True)
    await slack.settle("R2")
    assert given == ["write a poem", "now write a song"]
    await slack.say("write a limerick", chat=slack.group, thread=slack.fake.new_thread(""), mention=True)
    assert len(slack.fake.calls_to("conversations.replies")) == 2


async def test_a_question_about_runs_is_still_answered_from_the_records(chat, given):
    for words in ["status", "what failed today?", "where is R7?"]:
        assert await under(chat, words)
    assert given == []


async def test_the_sender_is_told_that_a_task_has_only_the_name_of_a_file(chat, given):
    assert "helper takes no files, so it has only the name of log" in await under(chat, "explain this", log=b"oops")
    assert given[0].endswith("> 📎 log")


async def test_a_task_that_takes_files_gets_those_that_are_pointed_at(chat, app):
    @app.task("{text}", default=True)
    async def helper(run, text: str, files: list[File] = ()):
        return ", ".join(f"{file.name} has {file.size} bytes" for file in files)

    assert "log has 4 bytes" in await under(chat, "explain this", log=b"oops")


async def test_the_sender_is_told_if_the_thread_cannot_be_read(slack, given):
    slack.fake.answer_once("conversations.replies", "missing_scope")
    assert "could not read what your message replies to" in await under(slack, "explain this")
    assert given == ["explain this"]


async def test_too_much_to_point_at_is_refused_whole(slack, given):
    assert "limit of 40,000 characters" in await under(slack, "explain this", "word " * 8000)
    assert given == []


async def test_what_an_app_posts_in_a_reviewers_name_decides_nothing(slack, app, shop):
    @app.task("Refund")
    async def refund(run):
        await run.review("ok", 40, by="finance")
        await run.act("pay", shop.pay, 40)

    await slack.run("refund")
    [wait] = (await slack.runtime.status("R1")).waiting_for
    fake = slack.fake
    who = {"channel": fake.dm(FINANCE)[6:], "user": fake.person(FINANCE)[6:], "bot_id": "B0APP", "app_id": "A0APP"}
    event = fake.event(type="message", text=f"approve {wait.review.id}", ts=fake.new_thread(""), **who)

    async def posting():
        await fake.acknowledged(await fake.inject(event))

    [reply] = await slack.posts_after(posting())
    assert reply.text.startswith("An app posted that in your name")
    assert ((await slack.settle("R1")).state, shop.paid) == ("waiting", [])


async def test_a_message_is_stored_before_what_it_points_at_is_looked_up(slack, given):
    await slack.start()
    alert = await slack.send(ALERT, person=OPERATOR, chat=slack.group)
    slack.fake.fail("hang", methods=["conversations.replies"])
    await slack.send("why did this fail?", reply_to=alert, mention=True)
    assert given == []
    await slack.fake.until(lambda: slack.fake.calls_to("conversations.replies"))
    slack.fake.heal()
    await slack.service.catch_up()
    await slack.settle("R1")
    assert len(given) == 1
