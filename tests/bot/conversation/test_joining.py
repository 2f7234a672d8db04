"""One send that arrives as several messages is taken whole or refused whole."""

import pytest

from handrail import File
from handrail.bot.conversation.joining import BATCH_WAIT, TEXT_WAIT
from handrail.storage.tables import inbox
from tests.support.chats import COLLEAGUE, GUEST, MEMBER, OPERATOR
from tests.support.fakes.telegram_text import find_entities
from tests.support.servers import free_port

TOO_LONG = "over the limit of 4,000 characters"
FORWARDED = {"forward_origin": {"type": "hidden_user", "date": 1, "sender_user_name": "A monitor"}}
HEAD, TAIL = "word " * 599 + "ends.", "run echo text=" + "y" * 1500
"""Telegram Desktop may cut a text here, where either part is short enough to be taken."""


@pytest.fixture(autouse=True)
def tasks(app):
    @app.task("Answer", default=True)
    async def answering(run, text: str):
        return text

    @app.task("Echo")
    async def echo(run, text: str):
        return text

    @app.task("Keep")
    async def keep(run, docs: list[File]):
        return [doc.name for doc in docs]


def written(chat, text, where=None, person=MEMBER, **fields):
    where = where or chat.fake.dm(person)
    return chat.fake.message(where, person, text=text, entities=find_entities(text), **fields)


async def deliver(chat, *messages):
    """They come in one batch. It returns once they are stored, and leaves them to wait for more."""
    await chat.start()
    batch = [await chat.fake.inject({"message": message}) for message in messages]
    await chat.fake.acknowledged(batch[-1])


async def replies(chat, *messages):
    return [post.text for post in await chat.posts_after(deliver(chat, *messages))]


async def results(chat):
    await chat.service.catch_up()
    return [(await chat.settle(run.id)).result for run in reversed(await chat.runtime.runs())]


async def test_a_paste_is_refused_once_however_its_parts_arrive(telegram):
    chat = telegram
    [refusal] = await chat.say("x" * 4096 + "run echo text=" + "y" * 147)
    assert TOO_LONG in refusal.text

    chat.clock.advance(60)
    head, tail = written(chat, "x" * 4096), written(chat, "run echo text=tail")
    [refusal] = await replies(chat, head)
    await chat.restart()
    assert (TOO_LONG in refusal, await replies(chat, head, tail, tail)) == (True, [])

    chat.clock.advance(60)
    head, tail = written(chat, HEAD), written(chat, TAIL)
    await deliver(chat, head)
    await chat.stop()
    chat.clock.advance(60)
    [refusal] = await replies(chat, tail)
    assert TOO_LONG in refusal

    head, tail = written(chat, HEAD), written(chat, TAIL + "y" * 1000)
    await deliver(chat, tail)
    [refusal] = await replies(chat, head)
    assert (TOO_LONG in refusal, await results(chat)) == (True, [])


@pytest.mark.parametrize("named_in", ["head", pytest.param("tail", marks=pytest.mark.slow)])
async def test_in_a_group_any_part_can_name_the_bot_and_nobody_else_waits(telegram, named_in):
    chat, names = telegram, {"head": "", "tail": "", named_in: "@handrail_bot "}
    head = written(chat, names["head"] + HEAD, chat.group)
    await deliver(chat, head, written(chat, "/whoami", chat.group, COLLEAGUE))
    await chat.fake.post_with(chat.fake.person(COLLEAGUE))
    [refusal] = await chat.posts_after(deliver(chat, written(chat, names["tail"] + TAIL, chat.group)))
    assert (TOO_LONG in refusal.text, refusal.reply_to) == (True, str(head["message_id"]))
    talk = [written(chat, text, chat.group, COLLEAGUE) for text in (HEAD, TAIL)]
    assert (await replies(chat, *talk), await results(chat)) == ([], [])


async def test_a_long_message_that_is_whole_is_taken_and_so_is_a_command_after_it(telegram):
    chat = telegram
    await deliver(chat, written(chat, HEAD), written(chat, "run echo text=next"))
    await chat.fake.post_with("next")
    await deliver(chat, written(chat, f"run echo text='{HEAD}'", person=COLLEAGUE))
    chat.clock.advance(TEXT_WAIT)
    await chat.fake.post_with("R3")
    await chat.say("x" * 4096)
    chat.clock.advance(3)
    await chat.say("run echo text=later")
    chat.clock.advance(60)
    await chat.say("run echo text=" + "😀" * 2100)
    assert await results(chat) == [HEAD, "next", HEAD, "later", "😀" * 2100]


@pytest.mark.slow
async def test_a_part_that_comes_after_the_wait_does_not_act_and_its_sender_is_told_once(telegram):
    chat = telegram
    head, *rest = (written(chat, text) for text in (HEAD, TAIL + "y" * 1500, TAIL))
    await deliver(chat, head)
    assert await results(chat) == [HEAD]
    [told], [] = await replies(chat, rest[0]), await replies(chat, rest[1])
    assert ("reached me in parts" in told, await results(chat)) == (True, [HEAD])


async def test_an_album_and_forwards_with_their_comment_are_each_one_message(telegram):
    chat = telegram
    await chat.say("run keep", files={"a.txt": b"a", "b.txt": b"b"}, chat=chat.group, mention=True)
    comment = written(chat, "@handrail_bot explain this", chat.group, COLLEAGUE)
    forwards = [written(chat, text, chat.group, COLLEAGUE, **FORWARDED) for text in ("Disk full", "stop R1")]
    await deliver(chat, comment, *forwards)
    assert await results(chat) == [["a.txt", "b.txt"], "explain this\n\n> Disk full\n\n> stop R1"]


@pytest.mark.slow
async def test_over_a_webhook_a_paste_is_joined_and_a_comment_waits_for_its_forward(telegram):
    chat, address = telegram, f"127.0.0.1:{free_port()}"
    chat.settings |= {"http": {"listen": address}, "telegram": chat.fake.settings(f"http://{address}")}
    [refusal] = await replies(chat, written(chat, HEAD), written(chat, TAIL))
    assert TOO_LONG in refusal
    chat.clock.advance(60)

    await deliver(chat, written(chat, "explain this"), written(chat, "is that a poem", person=COLLEAGUE))
    await chat.fake.post_with("is that a poem")  # An ordinary message does not wait for the clock.
    await deliver(chat, written(chat, "Disk full", **FORWARDED))
    assert await results(chat) == ["is that a poem", "explain this\n\n> Disk full"]
    chat.clock.advance(60)
    await deliver(chat, written(chat, "看看这个"))
    chat.clock.advance(BATCH_WAIT)
    await chat.fake.post_with("看看这个")


@pytest.mark.slow
async def test_a_text_is_taken_although_what_it_replies_to_or_came_from_cannot_be_read(telegram):
    chat, nameless = telegram, {"type": "user", "date": 1, "sender_user": {"id": 5}}
    await replies(chat, written(chat, "explain this", reply_to_message={"message_id": 1, "text": "Disk full"}))
    chat.clock.advance(60)
    await replies(chat, written(chat, "run echo text=a", forward_origin=nameless))
    assert await results(chat) == ["explain this\n\n> Disk full", "> run echo text=a"]


@pytest.mark.slow
async def test_forwards_that_come_after_their_comment_was_answered_are_one_request(telegram):
    chat = telegram
    await replies(chat, written(chat, "/whoami", chat.group))
    forwards = [written(chat, text, chat.group, **FORWARDED) for text in ("Disk full", "run echo text=a")]
    await deliver(chat, *forwards)
    assert await results(chat) == ["> Disk full\n\n> run echo text=a"]
    chat.clock.advance(60)
    assert await replies(chat, written(chat, "Not for the bot", chat.group, **FORWARDED)) == []


@pytest.mark.slow
async def test_operators_get_a_guests_send_whole_or_not_at_all(telegram):
    chat = telegram
    chat.admit_guests(files_per_hour=3)
    await chat.say("I want to talk to a person", person=GUEST)
    await chat.settle("R1")
    await chat.say("claim R1", person=OPERATOR, chat=chat.group, mention=True)
    chat.clock.advance(60)
    [refusal] = await chat.say("x" * 4096 + "the tail", person=GUEST)
    assert (refusal.chat, TOO_LONG in refusal.text) == (chat.fake.dm(GUEST), True)
    chat.clock.advance(60)
    [refusal] = await chat.say("", person=GUEST, files={f"{number}.txt": b"x" for number in range(5)})
    assert (refusal.chat, "0.txt" in refusal.text) == (chat.fake.dm(GUEST), True)


@pytest.mark.slow
async def test_a_mention_added_by_an_edit_gets_one_line_and_other_edits_get_none(telegram):
    chat = telegram

    async def edit(said, text):
        await chat.fake.acknowledged(await chat.fake.edit(said, text))

    for text in ("run echo text=a", HEAD):
        said = await chat.send(text, chat=chat.group)
        [line] = await chat.posts_after(edit(said, f"@handrail_bot {text}"))
        assert "edits" in line.text
        assert await chat.posts_after(edit(said, f"@handrail_bot {text}")) == []
    said = await chat.send("whoami", chat=chat.group, mention=True)
    await chat.service.catch_up()
    assert await chat.posts_after(edit(said, "@handrail_bot run echo text=a")) == []
    assert await results(chat) == []


@pytest.mark.slow
async def test_a_bare_mention_and_content_that_cannot_be_read_get_a_reply(telegram):
    chat = telegram
    assert await replies(chat, written(chat, "@handrail_bot", chat.group))
    [line] = await replies(chat, chat.fake.message(chat.fake.dm(MEMBER), poll={"question": "Incomplete?"}))
    assert "only read text and files" in line


@pytest.mark.slow
async def test_a_text_that_slack_split_is_refused_once(slack):
    await slack.send(f"{HEAD} {'x' * 900}", chat=slack.group, mention=True)
    [refusal] = await slack.say(TAIL, chat=slack.group)
    assert (TOO_LONG in refusal.text, await results(slack)) == (True, [])


ANNOUNCE = ["explain this", "Can you summarise these?", "pls translate the following:", "what is this?", "看看这个"]
ANNOUNCE += ["take a look at this", "what does this mean", "帮我翻译一下这段", "这是什么意思"]
ORDINARY = ["who owns this", "I love this", "thanks for this", "we should ship these", "explain", "translate"]
ORDINARY += ["explain recursion", "explain this error code 42", "我喜欢这个", "就用这个", "总结一下"]


@pytest.mark.slow
async def test_only_words_that_ask_for_something_to_be_read_wait_for_a_forward(telegram):
    chat, member, waiting = telegram, telegram.fake.person(MEMBER), []
    for words in ANNOUNCE + ORDINARY:
        chat.clock.advance(60)
        await deliver(chat, written(chat, words))
        [trace] = await chat.store.read(lambda tx: inbox.latest_traces(tx, member, member, 1, before=None))
        waiting += [words] * trace["part"]["is_followed"]
        await chat.service.catch_up()
    assert waiting == ANNOUNCE
