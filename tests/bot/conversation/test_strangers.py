"""Someone with no role cannot use up a shared chat's posts."""

import pytest

from handrail.bot.conversation.limits import REFUSALS_A_MINUTE, REFUSED_ONCE_IN
from handrail.testing import Chat
from tests.support.chats import OPERATOR, STRANGER


@pytest.mark.slow
async def test_200_commands_in_a_group_get_one_refusal(chat):
    await chat.start()
    commands = ["status", "stop all", "run deploy", "现在到哪了"] * 50
    sent = [await chat.fake.say(text, chat=chat.group, mention=True, person=STRANGER) for text in commands]
    await chat.fake.until(lambda: all(said.acknowledged for said in sent))
    await chat.service.catch_up()
    [refusal] = chat.fake.posts
    assert chat.fake.person(STRANGER) in refusal.text

    chat.clock.advance(60)
    posts = await chat.press(refusal, "Ask for access", person=STRANGER)
    assert {post.chat for post in posts} == {chat.group, chat.fake.dm(OPERATOR)}
    await chat.say(f"grant {chat.fake.person(STRANGER)} member", person=OPERATOR)
    assert len(await chat.say("status", chat=chat.group, mention=True, person=STRANGER)) == 1


async def test_they_are_refused_again_later_and_always_in_private(app):
    async with Chat(app, roles={"operator": ["olga"]}) as chat:
        assert [len(await chat.say("status", person="sam")) for _ in range(2)] == [1, 0]
        assert [len(await chat.say("status", person="sam", private=True)) for _ in range(2)] == [1, 1]
        await chat.advance(REFUSED_ONCE_IN)
        assert len(await chat.say("status", person="sam")) == 1


async def test_a_crowd_of_strangers_gets_a_few_refusals_a_minute(app):
    async with Chat(app) as chat:
        for number in range(10):
            await chat.say("status", person=f"stranger{number}")
        assert len(chat.posts) == REFUSALS_A_MINUTE
        await chat.advance(60)
        assert len(await chat.say("status", person="stranger9")) == 1


async def test_wrong_pairing_codes_get_each_reply_once(app):
    async with Chat(app) as chat:
        for number in range(10):
            await chat.say(f"pair AAAA-000{number}", person="sam")
        assert len(chat.posts) == len({post.text for post in chat.posts}) == 2
